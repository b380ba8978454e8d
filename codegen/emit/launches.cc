// The function in NAME.cpp that names the buffers and lists the launches.
#include <algorithm>
#include <ranges>
#include <set>

#include "codegen/emit/bundle.h"
#include "codegen/emit/spelling.h"
#include "codegen/support/error.h"
#include "codegen/support/overloaded.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

std::string cpp(Expr e) { return to_cpp(e, true); }

class LaunchWriter {
 public:
  LaunchWriter(const Plan& plan, const Bundle& bundle, std::vector<std::string>& faults)
      : plan_(plan), weights_(bundle.weights), state_(StateLayout::of(bundle)), faults_(faults) {}

  std::string write(const std::string& function) {
    out_.open("void {}([[maybe_unused]] Recorder& run, [[maybe_unused]] const Index* sizes)", function);
    name_sizes();
    if (!plan_.slots.empty()) {
      out_.open("const Buffer slots[] =");
      for (const std::vector<Expr>& slot : plan_.slots) out_.line("run.reserve({}),", cpp_list(slot));
      out_.close(";");
    }
    const bool is_whole = plan_.launches.size() <= kLaunchesInPart;
    if (is_whole) declare_buffers(0, plan_.launches.size());
    for (size_t first = 0, end = 0; first < plan_.launches.size(); first = end) {
      end = end_of_part(first);
      for (const Block& block : std::views::reverse(plan_.blocks)) {
        if (block.first == first) open(block);
      }
      if (!is_whole) out_.open("[&]() __attribute__((noinline))");
      if (!is_whole) declare_buffers(first, end);
      for (size_t position = first; position < end; ++position) write_launch(plan_.launches[position]);
      if (!is_whole) out_.close("();");
      for (const Block& block : plan_.blocks) {
        if (block.end == end) block.kind == Block::kRepeat ? out_.close() : out_.line("run.end_branch();");
      }
    }
    out_.close();
    return out_.text();
  }

 private:
  // A compiler's time grows faster than a function's length, so each part of a long list is a function.
  static constexpr size_t kLaunchesInPart = 32;

  size_t end_of_part(size_t first) const {
    size_t end = std::min(first + kLaunchesInPart, plan_.launches.size());
    for (const Block& block : plan_.blocks) {
      for (const size_t edge : {block.first, block.end}) end = edge > first ? std::min(end, edge) : end;
    }
    return end;
  }

  void name_sizes() {
    for (size_t given = 0; const SizeVariable& size : plan_.sizes) {
      if (size.input >= 0) out_.line("[[maybe_unused]] const Index {} = sizes[{}];", size.name(), given++);
    }
  }

  void declare_buffers(size_t first, size_t end) {
    names_.clear();
    taken_.clear();
    for (size_t position = first; position < end; ++position) {
      for (const BufferUse& use : plan_.launches[position].uses()) declare(use.buffer);
    }
    out_.blank();
  }

  void open(const Block& block) {
    if (block.kind != Block::kRepeat)
      return out_.line("run.begin_branch({});", named("loops", block.kind == Block::kWhile));
    if (block.step.constant()) return out_.open("if (({}) > 0)", cpp(block.trips));
    out_.open("for (Index {0} = 0; {0} < ({1}); ++{0})", block.step, cpp(block.trips));
  }

  // The suffix keeps any name clear of keywords and macros.
  void declare(BufferId id) {
    constexpr std::array kSuffixes = {"_in", "_out", "_w", "_state", "_tmp", "_report"};
    if (names_.contains(id)) return;
    const Buffer& buffer = plan_.buffers[id];
    const std::string base = to_identifier(buffer.name) + kSuffixes.at(static_cast<size_t>(buffer.role));
    std::string name = base;
    for (int version = 2; !taken_.insert(name).second; ++version) name = base + std::to_string(version);
    out_.line("const Buffer {} = {};  // {}[{}]", names_[id] = name, place_of(buffer), buffer.dtype,
              join(buffer.shape));
  }

  std::string place_of(const Buffer& buffer) const {
    switch (buffer.role) {
      case Role::kInput: return fmt::format("run.input({})", buffer.position);
      case Role::kOutput: return fmt::format("run.output({})", buffer.position);
      case Role::kState: return fmt::format("state_at({})", state_.offsets.at(buffer.name));
      case Role::kTemporary: return fmt::format("slots[{}]", buffer.position);
      case Role::kReport: return fmt::format("report_at({})", buffer.position);
      case Role::kWeight: break;
    }
    const WeightLayout::Entry* entry = weights_.find(buffer.name);
    if (entry == nullptr) bug("the weight '{}' is not in the layout", buffer.name);
    return fmt::format("weight_at({})", entry->device_offset);
  }

  std::string tensor_map(const argument::TensorMap& map) const {
    const DType dtype = plan_.buffers[map.buffer].dtype;
    std::vector<Expr> strides;
    strides.reserve(map.strides.size());
    for (const Expr& stride : map.strides) strides.push_back(stride * byte_size(dtype));
    const auto list = [](const auto& numbers) { return "{" + join(numbers) + "}"; };
    std::vector<std::string> fields = {text_of(argument::Pointer{map.buffer, map.access, map.start * byte_size(dtype)}),
                                       type_constant(dtype),
                                       named("rank", map.sizes.size()),
                                       named("sizes", cpp_list(map.sizes)),
                                       named("strides", cpp_list(strides)),
                                       named("box", list(map.box)),
                                       named("swizzle_bytes", map.swizzle_bytes)};
    if (map.fill_with_nan || map.windows || map.rounds_to_tf32)
      fields.push_back(named("fill_with_nan", map.fill_with_nan));
    if (const auto& windows = map.windows) {
      fields.push_back(braced({named("pixels", windows->pixels), named("lower", list(windows->lower)),
                               named("upper", list(windows->upper)), named("stride", list(windows->stride))}));
    }
    if (map.rounds_to_tf32 && !map.windows) fields.push_back(named("windows", "{}"));
    if (map.rounds_to_tf32) fields.push_back(named("rounds_to_tf32", true));
    return "TensorMap" + braced(fields);
  }

  std::string text_of(const argument::Pointer& pointer) const {
    return names_.at(pointer.buffer) + (pointer.offset == 0 ? "" : fmt::format(" + ({})", cpp(pointer.offset)));
  }

  std::string text_of(const argument::HostInput& input) const {
    const Buffer& buffer = plan_.buffers[input.buffer];
    return fmt::format("host_input({}, {})", buffer.position, named("bytes", byte_size(buffer.dtype)));
  }

  static std::string text_of(const argument::Number& number) {
    const std::string value = cpp(number.value);
    const int bytes = byte_size(number.dtype);
    if (is_half(number.dtype)) {
      return fmt::format("scalar(ingot_device::convert<ingot_device::{}>(float({})))", number.dtype, value);
    }
    if (is_float(number.dtype)) return fmt::format("scalar({}({}))", info(number.dtype).kernel_type, value);
    if (number.is_unsigned) return fmt::format("unsigned_integer({}, {})", value, named("bytes", bytes));
    return bytes >= 4 ? fmt::format("int{}({})", 8 * bytes, value)
                      : fmt::format("integer({}, {})", value, named("bytes", bytes));
  }

  std::string text_of(const argument::Struct& whole) const {
    const auto field_text = [&](const argument::Struct::Field& field) {
      return fmt::format("{{{}, {}}}", field.offset,
                         std::visit([this](const auto& value) { return this->text_of(value); }, field.value));
    };
    return fmt::format("structure({}, {{{}}})", named("bytes", whole.bytes), join(whole.fields, ", ", field_text));
  }

  std::string argument_text(const LaunchArgument& given) {
    return std::visit(Overloaded{
                          [&](const argument::Size& size) { return text_of(argument::Number{size.value, size.dtype}); },
                          [&](const argument::FaultFlag& flag) {
                            const auto slot = std::ranges::find(faults_, flag.message) - faults_.begin();
                            if (slot == std::ssize(faults_)) faults_.push_back(flag.message);
                            return fmt::format("run.fault_flag({})", slot);
                          },
                          [&](const argument::TensorMap& map) { return tensor_map(map); },
                          [this](const auto& other) { return this->text_of(other); },
                      },
                      given);
  }

  void write_launch(const Launch& launch) {
    std::vector<Expr> grid(launch.grid.begin(), launch.grid.end());
    while (grid.size() > 1 && grid.back() == 1) grid.pop_back();
    std::vector<std::string> conditions;
    if (launch.condition != 1) conditions.push_back(cpp(launch.condition));
    if (launch.doubtful_kernel >= 0)
      conditions.push_back(fmt::format("{}run.can_launch({})", launch.is_fallback ? "!" : "",
                                       plan_.kernels[launch.doubtful_kernel].name));
    out_.line("{}run.launch({}, {}, {}, {{{}}}, {});",
              conditions.empty() ? "" : fmt::format("if ({}) ", join(conditions, " && ")),
              plan_.kernels[launch.kernel].name, named("grid", cpp_list(grid)),
              named("shared_bytes", cpp(launch.shared_bytes)),
              join(launch.arguments, ", ", [&](const LaunchArgument& given) { return argument_text(given); }),
              to_string_literal(launch.layer));
  }

  const Plan& plan_;
  const WeightLayout& weights_;
  StateLayout state_;
  std::vector<std::string>& faults_;
  CodeWriter out_;
  std::map<BufferId, std::string> names_;
  std::set<std::string> taken_;
};

}  // namespace

std::string emit_launches(const Plan& plan, const Bundle& bundle, const std::string& function,
                          std::vector<std::string>& faults) {
  return LaunchWriter(plan, bundle, faults).write(function);
}

}  // namespace ingot

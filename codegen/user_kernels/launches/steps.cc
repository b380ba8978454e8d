#include "codegen/user_kernels/launches/steps.h"

#include <algorithm>

#include "codegen/support/hash.h"
#include "codegen/support/text.h"
#include "codegen/user_kernels/launches/arguments.h"
#include "codegen/user_kernels/launches/geometry.h"

namespace ingot {
namespace {

// The library must not depend on where the plan was, so its messages give the file's name alone.
std::string short_place(const Setting& setting) { return Path(setting.place()).filename().string(); }

void for_each_access(Launch& launch, const std::function<void(BufferId, Access&)>& visit) {
  for (LaunchArgument& given : launch.arguments) {
    if (auto* pointer = std::get_if<argument::Pointer>(&given)) visit(pointer->buffer, pointer->access);
    if (auto* map = std::get_if<argument::TensorMap>(&given)) visit(map->buffer, map->access);
    auto* whole = std::get_if<argument::Struct>(&given);
    for (size_t i = 0; whole != nullptr && i < whole->fields.size(); ++i) {
      if (auto* pointer = std::get_if<argument::Pointer>(&whole->fields[i].value))
        visit(pointer->buffer, pointer->access);
    }
  }
}

class StepWriter {
 public:
  StepWriter(Scope scope, const std::string& layer, Toolbox& toolbox, Plan& plan)
      : scope_(std::move(scope)), file_(scope_.file()), layer_(layer), toolbox_(toolbox), plan_(plan) {}

  void run() {
    for (const Declaration& declared : file_.declarations) declare(declared);
    for (const Setting* step : file_.root.items("launch")) {
      const Expr condition = scope_.condition(*step);
      if (condition == 0) continue;
      condition_ = condition;
      Launch launch = step->find("kernel") != nullptr
                          ? kernel_step(*step)
                          : (step->find("copy") != nullptr ? copy_step(*step) : memset_step(*step));
      track_writes(launch, *step);
      launch.condition = condition;
      launch.layer = layer_.empty() ? short_place(*step) : layer_;
      plan_.launches.push_back(std::move(launch));
    }
    condition_ = 1;
    for (const Declaration* output : file_.in(Section::kOutputs)) {
      oblige({unwritten_.at(scope_.tensors.at(output->name()).buffer).written, &output->setting,
              fmt::format("no launch writes the output '{}'", output->name())});
    }
  }

 private:
  // A buffer that starts with nothing in it, and the sizes at which some launch so far writes it.
  struct Blank {
    std::string name;
    Expr written = 0;
  };

  void declare(const Declaration& declared) {
    if (declared.section == Section::kTemporaries) {
      const DType dtype = scope_.dtype_of(declared);
      const Shape shape = scope_.shape_of(declared);
      scope_.tensors[declared.name()] = {dtype, shape,
                                         plan_.add_buffer({declared.name(), Role::kTemporary, dtype, shape}), true};
    }
    if (!declared.is_tensor() || scope_.tensors.at(declared.name()).is_absent) return;
    const BufferId buffer = scope_.tensors.at(declared.name()).buffer;
    if (declared.section == Section::kTemporaries || declared.section == Section::kOutputs)
      unwritten_[buffer] = {declared.name()};
    if (const Setting* align = declared.setting.find("align")) {
      const auto bytes = static_cast<int>(scope_.fixed(*align, 1, 256));
      align->expect((bytes & (bytes - 1)) == 0, "'align' must be a power of two");
      require_alignment(buffer, bytes);
    }
  }

  void require_alignment(BufferId buffer, int bytes) {
    plan_.buffers[buffer].alignment = std::max(plan_.buffers[buffer].alignment, bytes);
  }

  void oblige(const Obligation& obligation) {
    obligation.where->expect(obligation.condition != 0, "{}", obligation.complaint);
    const Expr holds = obligation.condition == condition_ ? 1 : either(negation(condition_), obligation.condition);
    if (holds == 1 || std::ranges::count(plan_.requirements, holds, &Requirement::condition) > 0) return;
    plan_.requirements.push_back({holds, fmt::format("{}: {}", short_place(*obligation.where), obligation.complaint)});
  }

  void track_writes(Launch& launch, const Setting& step) {
    const Setting& where = step.find("args") != nullptr ? step.at("args") : step;
    for_each_access(launch, [&](BufferId buffer, Access& access) {
      const auto blank = unwritten_.find(buffer);
      if (blank != unwritten_.end() && access != Access::kWrite) {
        oblige({blank->second.written, &where,
                fmt::format("this launch reads '{}' before any launch writes it", blank->second.name)});
      }
      // Nothing says that a kernel writes all of a buffer, so what was there must stay.
      if (access == Access::kWrite && (blank == unwritten_.end() || blank->second.written != 0))
        access = Access::kReadWrite;
    });
    for (const auto& [buffer, access] : launch.uses()) {
      if (access != Access::kRead && unwritten_.contains(buffer))
        unwritten_[buffer].written = either(unwritten_[buffer].written, condition_);
    }
  }

  Operand whole_tensor(const Setting& named, bool is_written) const {
    named.expect(scope_.tensors.contains(trimmed(named.text())), "'{}' is not a tensor",
                 excerpt(to_comment(named.text())));
    const Operand tensor = read_operand(named, scope_);
    named.expect(tensor.kind == Operand::Kind::kBuffer, "'{}' is absent here", tensor.name);
    named.expect(tensor.is_writable || !is_written,
                 "'{}' cannot be written; list it under [inout] to update it in place", tensor.name);
    return tensor;
  }

  Launch memset_step(const Setting& step) {
    const Operand tensor = whole_tensor(step.at("memset"), true);
    const Expr value = step.find("value") != nullptr ? scope_.evaluate(step.at("value")) : 0;
    step.expect(!value.is_real() || is_float(plan_.buffers[tensor.buffer].dtype), "{} cannot be set to {}",
                tensor.description(), excerpt(format_as(value)));
    return fill_launch(plan_, tensor.buffer, value);
  }

  Launch copy_step(const Setting& step) {
    const Operand from = whole_tensor(step.at("copy"), false);
    const Operand to = whole_tensor(step.at("to"), true);
    step.expect(from.dtype == to.dtype, "{} cannot be copied to {}", from.description(), to.description());
    oblige({equal(element_count(from.shape), element_count(to.shape)), &step,
            fmt::format("'{}' and '{}' differ in size", from.name, to.name)});
    return copy_launch(plan_, from.buffer, to.buffer);
  }

  // Of several overloads, exactly one must take the operands.
  std::pair<UserKernel, CheckedArguments> resolve(const std::vector<UserKernel>& overloads,
                                                  const std::vector<Operand>& operands, const Setting& step) const {
    std::vector<std::pair<UserKernel, CheckedArguments>> fitting;
    std::string reasons;
    for (const UserKernel& kernel : overloads) {
      try {
        fitting.emplace_back(kernel, check_arguments(step, kernel.name, kernel.signature, operands, plan_));
      } catch (const PlanError& error) {
        if (overloads.size() == 1) throw;
        reasons += fmt::format("\n  {}", error.what());
      }
    }
    step.expect(!fitting.empty(), "no overload takes these arguments:{}", reasons);
    const auto symbol = [](const auto& fit) {
      return fmt::format("\n  {}({}): {}", fit.first.name, describe(fit.first.signature), fit.first.limits.symbol);
    };
    step.expect(fitting.size() == 1, "{} overloads take these arguments; give one's symbol as the entry:{}",
                fitting.size(), join(fitting, "", symbol));
    return fitting[0];
  }

  Launch kernel_step(const Setting& step) {
    const KernelRequest request{file_.kernel_of(step), scope_, plan_.target, toolbox_};
    if (const std::optional<std::string> reason = why_unavailable(file_, request.kernel, plan_.target))
      request.kernel.refuse("{}", *reason);
    std::vector<Operand> operands;
    for (const Setting* given : step.items("args")) operands.push_back(read_operand(*given, scope_));
    const bool is_triton = request.kernel.find("source") == nullptr && request.kernel.find("binary") == nullptr;
    for (const Operand& operand : operands) {
      operand.setting->expect(is_triton || operand.kind != Operand::Kind::kTensorMap || plan_.target.has_tensor_maps,
                              "{} has no TMA, so it cannot take a tensor map; cuda:sm_90a and later can",
                              plan_.target.name);
    }
    const auto load = request.kernel.find("source") != nullptr ? load_source_kernels : load_binary_kernels;
    const std::vector<UserKernel> overloads =
        is_triton ? std::vector{load_triton_kernel(request, operands)} : load(request);
    const auto [kernel, checked] = resolve(overloads, operands, step);
    for (const auto& [buffer, bytes] : checked.alignments) require_alignment(buffer, bytes);
    for (const Obligation& obligation : checked.obligations) oblige(obligation);

    const Geometry geometry = read_geometry(step, kernel, scope_, plan_.target);
    Launch launch{.kernel = add_kernel(request.kernel, kernel, geometry),
                  .grid = geometry.grid,
                  .shared_bytes = geometry.shared_bytes,
                  .arguments = checked.arguments};
    for (const int64_t bytes : kernel.program ? kernel.program->scratch_bytes : std::vector<int64_t>{}) {
      launch.arguments.push_back(
          scratch(request.kernel.key, bytes * geometry.grid[0] * geometry.grid[1] * geometry.grid[2]));
    }
    return launch;
  }

  LaunchArgument scratch(const std::string& kernel, Expr bytes) {
    if (bytes == 0) return argument::Number{0, DType::kI64};
    const BufferId buffer = plan_.add_buffer({kernel + "_scratch", Role::kTemporary, DType::kU8, {bytes}});
    unwritten_[buffer] = {};
    return argument::Pointer{buffer, Access::kWrite};
  }

  int add_kernel(const Setting& table, const UserKernel& user, const Geometry& geometry) {
    Kernel kernel{.entry = user.limits.symbol,
                  .binary = user.binary,
                  .block = geometry.block,
                  .cluster = geometry.cluster,
                  .waits = table.flag("waits"),
                  .cooperative = geometry.cooperative};
    const std::string identity =
        fmt::format("{} {} {} {} {} {}", kernel.entry, join(kernel.block), join(kernel.cluster), kernel.waits,
                    kernel.cooperative, user.source ? user.source("") : user.binary);
    kernel.name = fmt::format("{}_{}", to_identifier(table.key), content_hash(identity).substr(0, 12));
    if (user.source) kernel.source = user.source(kernel.entry = kernel.name);
    return plan_.add_kernel(std::move(kernel));
  }

  Scope scope_;
  const PlanFile& file_;
  const std::string& layer_;
  Toolbox& toolbox_;
  Plan& plan_;
  Expr condition_ = 1;  // Of the step being added.
  std::map<BufferId, Blank> unwritten_;
};

}  // namespace

void add_steps(Scope scope, const std::string& layer, Toolbox& toolbox, Plan& plan) {
  StepWriter(std::move(scope), layer, toolbox, plan).run();
}

std::optional<std::string> why_unavailable(const PlanFile& file, const Target& target) {
  for (const Setting* step : file.root.items("launch")) {
    if (step->find("kernel") == nullptr) continue;
    if (std::optional<std::string> reason = why_unavailable(file, file.kernel_of(*step), target)) return reason;
  }
  return std::nullopt;
}

}  // namespace ingot

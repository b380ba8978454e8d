#include "codegen/kernels/builder/kernel_builder.h"

#include <algorithm>

#include "codegen/support/error.h"

namespace ingot {

namespace {

std::string place_of(const Origin& origin) { return origin.layer.empty() ? origin.name : origin.layer; }

Expr bytes_moved(const Plan& plan, const LaunchArgument& given, std::optional<Expr> most_elements) {
  if (const auto* map = std::get_if<argument::TensorMap>(&given)) {
    const Buffer& buffer = plan.buffers[map->buffer];
    return min(element_count(map->sizes), most_elements.value_or(element_count(buffer.shape))) *
           byte_size(buffer.dtype);
  }
  const auto* pointer = std::get_if<argument::Pointer>(&given);
  if (pointer == nullptr) return 0;
  const Buffer& buffer = plan.buffers[pointer->buffer];
  return most_elements ? min(*most_elements * byte_size(buffer.dtype), buffer.bytes()) : buffer.bytes();
}

}  // namespace

std::string KernelBuilder::add_parameter(std::string type, std::string_view prefix, LaunchArgument argument) {
  const std::string name = fmt::format("{}{}", prefix, counts_[std::string(prefix)]++);
  parameters_.push_back({std::move(type), name, std::move(argument)});
  return name;
}

std::string KernelBuilder::pointer(BufferId id, Access access, int alignment) {
  Buffer& buffer = lowering_.plan.buffers.at(id);
  largest_index_ = std::max(largest_index_, magnitude(element_count(buffer.shape)));
  const std::string name = pointer_name(id, access);
  if (hoped_aligned_ && alignment > buffer.alignment && (buffer.role == Role::kInput || buffer.role == Role::kOutput)) {
    hoped_aligned_->insert(name);
  } else {
    buffer.alignment = std::max(buffer.alignment, alignment);
  }
  return name;
}

std::set<std::string> KernelBuilder::hoping_for_alignment(const std::function<void()>& write) {
  hoped_aligned_.emplace();
  write();
  return std::exchange(hoped_aligned_, std::nullopt).value_or(std::set<std::string>{});
}

std::string KernelBuilder::pointer_name(BufferId id, Access access) {
  const Buffer& buffer = lowering_.plan.buffers.at(id);
  std::string& name = pointers_[{id, access}];
  if (!name.empty()) return name;
  const std::string_view element = info(buffer.dtype).kernel_type;
  const argument::Pointer given{id, access};
  // Only weights are __restrict__: that allows non-coherent loads, which may miss what an overlapping kernel wrote.
  if (buffer.role == Role::kWeight && !keeps_loads_in_place_)
    return name = add_parameter(fmt::format("const {}* __restrict__", element), "weight", given);
  if (access == Access::kRead) return name = add_parameter(fmt::format("const {}*", element), "in", given);
  return name = add_parameter(fmt::format("{}*", element), "out", given);
}

std::string KernelBuilder::tensor_map(argument::TensorMap map) {
  int& alignment = lowering_.plan.buffers.at(map.buffer).alignment;
  alignment = std::max(alignment, 16);
  return add_parameter("const __grid_constant__ TensorMap", "map", std::move(map));
}

std::string KernelBuilder::fault_flag(const Origin& lookup, const std::string& complaint) {
  const std::string message = complaint.empty() ? "an index was out of range in " + place_of(lookup) : complaint;
  std::string& name = fault_flags_[message];
  if (name.empty()) name = add_parameter("int*", "fault", argument::FaultFlag{message});
  return name;
}

std::string KernelBuilder::next_weights() {
  const std::string start = add_parameter("const void*", "ahead", argument::Size{0, DType::kI64});
  return fmt::format("Span{{{}, {}}}", start, add_parameter("int", "ahead", argument::Size{0, DType::kI32}));
}

std::string KernelBuilder::condition_handle() {
  return add_parameter("uint64_t", "handle", argument::Size{0, DType::kI64});
}

std::string KernelBuilder::offset_text(BufferId buffer, Expr offset, bool guard_divisors) {
  const auto constant = std::ranges::find_if(offset.terms(), [](const Term& term) { return term.factors.empty(); });
  const int64_t start = constant != offset.terms().end() ? constant->coefficient : 0;
  largest_index_ = std::max(largest_index_, magnitude(offset) + std::min<int64_t>(start, INT32_MAX));
  auto [shift, is_first] = shifts_.try_emplace(buffer);
  if (is_first && start > 0 && start <= INT32_MAX)
    shift->second = {add_parameter("int", "shift", argument::Size{start, DType::kI32}), start};
  const auto& [name, amount] = shift->second;
  return name.empty() ? text(offset, guard_divisors)
                      : fmt::format("Index({}) + ({})", name, text(offset - amount, guard_divisors));
}

std::string KernelBuilder::text(Expr e, bool guard_divisors) {
  largest_index_ = std::max(largest_index_, magnitude(e));
  if (!overruns_.empty()) largest_index_ = std::max(largest_index_, magnitude(substitute(e, overruns_)));
  for_each_variable(e, [&](const Atom& atom) {
    if (atom.kind == AtomKind::kSize) sizes_.emplace(atom.name, Expr::from_terms({{1, {&atom}}}));
  });
  return to_cpp(e, guard_divisors);
}

std::string KernelBuilder::int_parameter(Expr e) {
  require_int(e);
  return e.constant() ? to_cpp(e) : add_parameter("int", "count", argument::Size{e, DType::kI32});
}

void KernelBuilder::require_int(Expr count) {
  constexpr int64_t kLargestCount = INT32_MAX - (1 << 20);
  // A loop's step has no value before the run. Its kernel checks the number of turns instead.
  const auto is_step = [&](const SizeVariable& size) { return size.input < 0 && mentions(count, size.name()); };
  if (std::ranges::any_of(lowering_.plan.sizes, is_step)) return;
  const Expr fits = at_least(kLargestCount, count);
  const std::string reason =
      fmt::format("{} has {} rows, columns or tiles, and its kernel counts at most {}", layer_, count, kLargestCount);
  require(fits != 0, "{}", reason);
  std::vector<Requirement>& known = lowering_.plan.requirements;
  if (fits != 1 && std::ranges::count(known, fits, &Requirement::condition) == 0) known.push_back({fits, reason});
}

void KernelBuilder::allow_overrun(const std::string& variable, Expr end) {
  overruns_.insert_or_assign(variable, Expr::index(variable, end));
}

void KernelBuilder::add_launch(const KernelDescription& description) {
  // The margin is for a last block or tile that reaches past the end, and for a variable that is clamped to its extent.
  const bool narrow = largest_index_ < INT32_MAX / 2;
  for (const auto& [name, symbol] : sizes_) {
    parameters_.push_back({narrow ? "int" : "i64", name, argument::Size{symbol, narrow ? DType::kI32 : DType::kI64}});
  }
  Expr bytes = 0;
  for (const KernelParameter& parameter : parameters_) {
    const auto* pointer = std::get_if<argument::Pointer>(&parameter.argument);
    const bool is_partial = pointer != nullptr && touched_.contains(pointer->buffer);
    bytes = bytes + bytes_moved(lowering_.plan, parameter.argument,
                                is_partial ? touched_.at(pointer->buffer) : description.elements);
  }
  lowering_.launches.add({description, layer_, std::move(parameters_),
                          fmt::format("using Index = {};\n{}", narrow ? "int" : "i64", body_.text()), bytes});
}

std::string layer_of(const Graph& graph, const Group& group) {
  const NodeId named = group.anchor.value_or(
      group.members.empty() ? 0 : (group.row_members.empty() ? group.members.back() : group.row_members[0]));
  return place_of(graph[named].origin);
}

}  // namespace ingot

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codegen/kernels/builder/group.h"
#include "codegen/support/text.h"

namespace ingot {

// Collects a kernel's parameters while its body is written, and then adds the kernel and its launch to the plan.
// Nothing in the text names the layer, so equal layers give one kernel.
class KernelBuilder {
 public:
  KernelBuilder(const Lowering& lowering, std::string layer) : lowering_(lowering), layer_(std::move(layer)) {}

  const Lowering& lowering() const { return lowering_; }

  // Each of these gives the text by which the body names the thing.
  std::string pointer(BufferId buffer, Access access, int alignment = 1);
  // Calls `write`, whose code asks no more alignment of the caller's tensors. Gives the pointers that it must check.
  std::set<std::string> hoping_for_alignment(const std::function<void()>& write);
  // The assembler is free to move a load of weights to its first use, where nothing hides it. This forbids that.
  void keep_loads_in_place() { keeps_loads_in_place_ = true; }
  // From here on, stores to the buffer go to a variable of the body's.
  void redirect(BufferId buffer, std::string name) { pointers_[{buffer, Access::kWrite}] = std::move(name); }
  // For profiles, where the kernel leaves most of a buffer alone.
  void touches_only(BufferId buffer, Expr elements) { touched_[buffer] = elements; }
  std::string tensor_map(argument::TensorMap map);
  std::string fault_flag(const Origin& lookup, const std::string& complaint);
  // A Span of the weights that the next product reads first.
  std::string next_weights();
  // The handle through which the kernel tells a device's graph which way to go.
  std::string condition_handle();
  // An offset in a buffer. Its constant part is a parameter, so that the steps of an unrolled loop share their kernels.
  std::string offset_text(BufferId buffer, Expr offset, bool guard_divisors = false);
  std::string text(Expr e, bool guard_divisors = false);
  // For the templates that count in int. Each run checks that the value fits.
  std::string int_parameter(Expr e);
  // Makes each run check that a count which a template works out fits an int, with room to round it up to a tile.
  void require_int(Expr count);
  // Says that an index variable runs past its extent in threads that have no element, which still compute with it.
  void allow_overrun(const std::string& variable, Expr end);

  CodeWriter& body() { return body_; }
  void add_launch(const KernelDescription& description);

 private:
  std::string pointer_name(BufferId id, Access access);
  std::string add_parameter(std::string type, std::string_view prefix, LaunchArgument argument);

  const Lowering& lowering_;
  std::string layer_;
  CodeWriter body_;
  std::vector<KernelParameter> parameters_;
  std::map<std::string, int, std::less<>> counts_;
  std::map<std::pair<BufferId, Access>, std::string> pointers_;
  std::map<BufferId, Expr> touched_;
  std::map<std::string, Expr> sizes_;
  std::map<BufferId, std::pair<std::string, int64_t>> shifts_;
  std::map<std::string, std::string> fault_flags_;
  std::optional<std::set<std::string>> hoped_aligned_;
  Substitution overruns_;
  int64_t largest_index_ = 0;
  bool keeps_loads_in_place_ = false;
};

// The layer that a group's kernel is reported under.
std::string layer_of(const Graph& graph, const Group& group);

}  // namespace ingot

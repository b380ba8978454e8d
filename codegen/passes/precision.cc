#include "codegen/passes/precision.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <utility>

#include "codegen/graph/evaluate.h"
#include "codegen/passes/passes.h"
#include "codegen/support/error.h"

namespace ingot {
namespace {

constexpr std::string_view kExempt = "--keep-f32 names it";
constexpr std::string_view kReadByExempt = "a layer that stays float32 reads it";
constexpr std::string_view kAutocastOff = "the model turns autocast off";
constexpr std::string_view kCarried = "a loop or a branch carries it";
constexpr std::string_view kAngle = "it becomes an angle";
constexpr std::string_view kCoordinate = "it becomes a coordinate or an index";
constexpr std::string_view kTooLarge = "its values are too large for the type";

// Where a value's digits come from. The later of two decides for what is computed from both.
enum class Source : uint8_t {
  kNeutral,   // Flags and modest constants.
  kProduct,   // A contraction, whose operands were rounded anyway.
  kRescaled,  // That, mixed with parameters or statistics, or through a function that may outgrow 16 bits.
  kExact,     // Inputs, positions, tables, and what the model casts to float.
};

struct Lineage {
  Source source = Source::kNeutral;
  std::string_view reason = {};
};

bool is_contraction(const Node& node) { return is_product(node) || node.is<op::Conv, op::Attention, op::Recurrence>(); }

bool applies_any(const Node& node, std::initializer_list<ScalarOp> ops) {
  return std::ranges::any_of(ops, [&](ScalarOp op) { return node.applies(op); });
}

bool may_grow(const Node& node) {
  using enum ScalarOp;
  if (node.applies(mul)) return node.inputs[0] == node.inputs[1];
  const auto* each = node.as<op::Elementwise>();
  if (each == nullptr) return node.is<op::Softmax, op::Scan>() || (node.is<op::Reduce>() && !only_moves(node, 0));
  return info(each->op).behaviour == ScalarOpInfo::kCostly && !applies_any(node, {sigmoid, tanh, gelu, erf});
}

class Chooser {
 public:
  Chooser(const Graph& graph, const Narrowing& narrowing)
      : graph_(graph),
        narrowing_(narrowing),
        live_(graph.live_nodes()),
        fixed_(find_fixed_nodes(graph)),
        users_(graph.users()),
        evaluator_(graph, [&graph](const std::string& name) { return graph.stored.at(name).tensor; }),
        facts_(graph.size()),
        result_(graph.size()) {}

  std::vector<NodePrecision> run() {
    for (const NamedNode& output : graph_.outputs) facts_[output.node].is_output = true;
    for (const NamedNode& update : graph_.state_updates) facts_[update.node].is_new_state = true;
    forwards(&Chooser::find_statistics);
    backwards(&Chooser::find_needs);
    find_rounded_anyway();
    forwards(&Chooser::decide);
    return std::move(result_);
  }

 private:
  struct Facts {
    bool is_output = false;
    bool is_new_state = false;
    bool is_statistic = false;
    bool is_spread = false;   // A statistic such as a standard deviation, or its inverse.
    bool normalises = false;  // It scales a value by a spread.
    bool is_exposed = false;  // It reaches an output with no contraction or norm in between.
    bool is_operand = false;  // All of it goes into a 16-bit contraction.
    bool is_rounded_anyway = false;
    std::string_view needs_digits = {};
    std::optional<bool> fits = {};
    Lineage lineage = {};
  };

  void forwards(void (Chooser::*visit)(NodeId)) {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (live_[id]) (this->*visit)(id);
    }
  }

  void backwards(void (Chooser::*visit)(NodeId)) {
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      if (live_[id]) (this->*visit)(id);
    }
  }

  int64_t example_count(NodeId id) const { return example_value(element_count(graph_[id].shape), graph_.sizes); }

  std::string_view exemption(const Node& node) const {
    if (is_named(node, narrowing_.exempt)) return kExempt;
    return node.origin.precision == Origin::kFloat ? kAutocastOff : "";
  }

  // Whether the elements that are known now lie within the 16-bit type's range.
  bool fits(NodeId id) {
    std::optional<bool>& known = facts_[id].fits;
    if (known) return *known;
    const Node& node = graph_[id];
    bool all = true;
    if (const auto* number = node.as<op::Constant>()) {
      all = !overflows(scalar_tensor(number->value, node.dtype), narrowing_.half);
    } else if (const auto* state = node.as<op::State>()) {
      all = !overflows(graph_.stored.at(state->name).tensor, narrowing_.half);
    } else if (fixed_[id] && !node.is<op::View, op::Formula>()) {
      all = !overflows(evaluator_.evaluate(id), narrowing_.half);
    } else {
      for (size_t i = 0; i < node.inputs.size(); ++i) all = all && (!only_moves(node, i) || fits(node.inputs[i]));
    }
    known = all;
    return all;
  }

  void find_statistics(NodeId id) {
    const Node& node = graph_[id];
    Facts& own = facts_[id];
    const auto any = [&](bool Facts::* fact) {
      return std::ranges::any_of(node.inputs, [&](NodeId input) { return facts_[input].*fact; });
    };
    const auto is_summary = [&](NodeId input) {
      return facts_[input].is_statistic || fixed_[input] || graph_[input].is<op::Constant, op::Formula>();
    };
    own.is_statistic =
        node.is<op::Reduce>() || (node.is<op::Elementwise, op::View, op::Cast>() && any(&Facts::is_statistic) &&
                                  std::ranges::all_of(node.inputs, is_summary));
    own.is_spread = own.is_statistic && !node.is<op::Reduce>() &&
                    (any(&Facts::is_spread) || applies_any(node, {ScalarOp::rsqrt, ScalarOp::sqrt}));
    own.normalises = !own.is_statistic && any(&Facts::is_spread) && applies_any(node, {ScalarOp::mul, ScalarOp::div});
  }

  std::string_view reason_to_multiply_in_float(NodeId id) {
    // A shallow product costs little, and is how positions become angles and points are projected.
    constexpr int64_t kShallow = 16;
    const Node& node = graph_[id];
    const std::string_view use = facts_[id].needs_digits;
    if (!exemption(node).empty()) return exemption(node);
    if (node.is<op::Matmul>() && (use == kAngle || use == kCoordinate) &&
        graph_[node.inputs[0]].shape.back().range().high <= kShallow) {
      return use;
    }
    const auto operands = std::span(node.inputs).first(std::min<size_t>(node.inputs.size(), 3));
    return std::ranges::all_of(operands, [&](NodeId input) { return fits(input); }) ? "" : kTooLarge;
  }

  // What the node asks of its operands' digits.
  std::string_view demand(NodeId id) const {
    const Node& node = graph_[id];
    const auto* each = node.as<op::Elementwise>();
    if (result_[id].has_half_operands) return "";
    if (node.is<op::Routine, op::Next>()) return node.is<op::Next>() ? kCarried : kCoordinate;
    if (!exemption(node).empty()) return kReadByExempt;
    if (applies_any(node, {ScalarOp::sin, ScalarOp::cos, ScalarOp::tan})) return kAngle;
    const bool to_integer = node.is<op::Cast>() && !is_float(node.dtype) && node.dtype != DType::kBool;
    if (to_integer || (each != nullptr && info(each->op).behaviour == ScalarOpInfo::kStepped)) return kCoordinate;
    return is_float(node.dtype) ? facts_[id].needs_digits : "";
  }

  void find_needs(NodeId id) {
    const Node& node = graph_[id];
    Facts& own = facts_[id];
    if (is_contraction(node) && node.dtype == DType::kF32) {
      result_[id].reason = reason_to_multiply_in_float(id);
      result_[id].has_half_operands = result_[id].reason.empty();
    }
    own.is_exposed |= own.is_output || own.is_new_state;
    const std::string_view asked = demand(id);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Facts& input = facts_[node.inputs[i]];
      if (input.needs_digits.empty() && is_float(graph_[node.inputs[i]].dtype)) input.needs_digits = asked;
      input.is_exposed |= own.is_exposed && !own.normalises && !is_contraction(node);
      input.is_output |= own.is_output && node.is<op::View>();
      const bool passes_whole =
          own.is_operand && only_moves(node, i) && example_count(id) >= example_count(node.inputs[i]);
      input.is_operand |= (result_[id].has_half_operands && i < 3) || passes_whole;
    }
  }

  void check_users(NodeId id) {
    const auto rounds_it = [&](NodeId user) {
      const Node& reader = graph_[user];
      for (size_t i = 0; i < reader.inputs.size(); ++i) {
        const bool rounds = is_contraction(reader) ? result_[user].has_half_operands && i < 3
                                                   : only_moves(reader, i) && facts_[user].is_rounded_anyway;
        if (reader.inputs[i] == id && !rounds) return false;
      }
      return true;
    };
    Facts& own = facts_[id];
    own.is_rounded_anyway = graph_[id].dtype == DType::kF32 && !own.is_output && !wide_updates_.contains(id) &&
                            std::ranges::all_of(users_[id], rounds_it) && (!own.is_new_state || fits(id));
    if (const auto* state = graph_[id].as<op::State>())
      own.is_rounded_anyway &= !narrowing_.wide_states.contains(state->name);
  }

  // New state is rounded anyway if the old one is, so every state is taken to be 16-bit until a use says otherwise.
  void find_rounded_anyway() {
    for (size_t known = SIZE_MAX; std::exchange(known, wide_updates_.size()) != wide_updates_.size();) {
      backwards(&Chooser::check_users);
      std::set<std::string> half_states;
      for (NodeId id = 0; id < graph_.size(); ++id) {
        if (graph_[id].is<op::State>() && facts_[id].is_rounded_anyway)
          half_states.insert(graph_[id].as<op::State>()->name);
      }
      for (const auto& [name, update] : graph_.state_updates) {
        if (!half_states.contains(name)) wide_updates_.insert(update);
      }
    }
  }

  // Learned vectors that only norms and contractions see, as a language model's are.
  bool is_narrow_table(NodeId lookup) {
    NodeId table = graph_[lookup].inputs[0];
    while (graph_[table].is<op::View>()) table = graph_[table].inputs[0];
    const auto* weight = graph_[table].as<op::Weight>();
    const Facts& own = facts_[lookup];
    return weight != nullptr && graph_.stored.at(weight->name).is_parameter && !own.is_exposed &&
           (own.needs_digits.empty() || own.needs_digits == kReadByExempt) && exemption(graph_[lookup]).empty() &&
           fits(table);
  }

  Lineage lineage_of_operand(const Node& reader, NodeId input) {
    const Node& node = graph_[input];
    if (node.dtype != DType::kF32) return {};
    if (node.is<op::Constant>()) return fits(input) ? Lineage{} : Lineage{Source::kExact, kTooLarge};
    if (node.origin.is_read_as_float) return {Source::kExact, "the model casts it to float"};
    const Lineage lineage = facts_[input].lineage;
    const bool is_own_parameter = fixed_[input] && reader.origin.precision == Origin::kOfInput && fits(input);
    return is_own_parameter ? Lineage{} : lineage;
  }

  Lineage lineage_of_leaf(NodeId id) const {
    const Node& node = graph_[id];
    if (const auto* weight = node.as<op::Weight>()) {
      const bool is_vector = std::ranges::count_if(node.shape, [](Expr size) { return size != 1; }) <= 1;
      if (is_vector && graph_.stored.at(weight->name).is_parameter) return {Source::kRescaled};
      return {Source::kExact, "it comes from a stored table"};
    }
    if (const auto* known = node.as<op::Formula>())
      return known->value.has_index() ? Lineage{Source::kExact, "it comes from positions"} : Lineage{};
    return node.is<op::Constant>() ? Lineage{} : Lineage{Source::kExact, "it comes from a float32 input"};
  }

  Lineage lineage_of(NodeId id) {
    const Node& node = graph_[id];
    if (node.inputs.empty() || node.is<op::Result, op::Carried, op::Exit, op::Routine>()) return lineage_of_leaf(id);
    if (!exemption(node).empty()) return {Source::kExact, exemption(node)};
    if (is_contraction(node))
      return {result_[id].has_half_operands ? Source::kProduct : Source::kExact, result_[id].reason};
    if (facts_[id].normalises) return {Source::kRescaled};
    if (node.is<op::Cast>()) {
      const DType from = graph_[node.inputs[0]].dtype;
      if (from == DType::kBool) return {};
      return {Source::kExact, is_float(from) ? "the model casts it to float" : "it comes from integers"};
    }
    Lineage all;
    for (const NodeId input : node.inputs) {
      const Lineage one = lineage_of_operand(node, input);
      if (one.source > all.source) all = one;
    }
    const auto* scatter = node.as<op::Scatter>();
    const bool grows = may_grow(node) || (scatter != nullptr && scatter->combine != Combine::kReplace) ||
                       (node.applies(ScalarOp::div) && !graph_[node.inputs[1]].is<op::Constant>());
    return grows && all.source < Source::kRescaled ? Lineage{Source::kRescaled} : all;
  }

  // Such a value lives only in registers, where 16 bits would save nothing.
  bool is_fused_into_reader(NodeId id) const {
    return graph_[id].is<op::Elementwise>() && users_[id].size() == 1 && !facts_[id].is_new_state &&
           graph_[users_[id][0]].is<op::Elementwise, op::Cast>();
  }

  // Whether it reaches outputs alone, through views and work with parameters that an epilogue does.
  bool only_leaves(NodeId id) const {
    if (users_[id].size() != 1) return users_[id].empty() && facts_[id].is_output;
    const Node& reader = graph_[users_[id][0]];
    const auto is_at_hand = [&](NodeId input) { return input == id || fixed_[input]; };
    return reader.is<op::View, op::Elementwise>() && std::ranges::all_of(reader.inputs, is_at_hand) &&
           only_leaves(users_[id][0]);
  }

  bool may_be_half(NodeId id) {
    const Node& node = graph_[id];
    const Facts& own = facts_[id];
    if (is_contraction(node)) {
      const bool keeps_sums = is_product(node) && (!own.needs_digits.empty() || only_leaves(id));
      return result_[id].has_half_operands && !keeps_sums;
    }
    if (node.is<op::State>()) return own.is_rounded_anyway && fits(id);
    if (const auto* scatter = node.as<op::Scatter>(); scatter != nullptr && scatter->combine != Combine::kReplace)
      return false;
    if (!node.is<op::Elementwise, op::Concat, op::Gather, op::Scatter, op::Softmax>() || !fits(id)) return false;
    if (own.is_rounded_anyway) return true;
    if (!own.needs_digits.empty() || own.is_output || own.is_new_state || only_leaves(id)) return false;
    return own.lineage.source == Source::kProduct ? !is_fused_into_reader(id)
                                                  : own.lineage.source == Source::kRescaled && own.is_operand;
  }

  void decide(NodeId id) {
    const Node& node = graph_[id];
    if (node.dtype != DType::kF32) return;
    Facts& own = facts_[id];
    NodePrecision& choice = result_[id];
    own.lineage = lineage_of(id);
    if (fixed_[id]) return;
    choice.is_half = may_be_half(id);
    const bool is_lookup = node.is<op::Gather>() && fixed_[node.inputs[0]];
    if (is_lookup) choice.has_half_operands = choice.is_half || is_narrow_table(id);
    if (choice.is_half && !node.is<op::Softmax>()) own.lineage = {Source::kProduct};
    if (choice.is_half || choice.has_half_operands || is_contraction(node)) return;
    if (node.is<op::View>() || node.inputs.empty() || is_fused_into_reader(id)) return;
    choice.reason = own.needs_digits.empty() ? own.lineage.reason : own.needs_digits;
    if (!exemption(node).empty()) choice.reason = exemption(node);
    if (is_lookup && !fits(id)) choice.reason = kTooLarge;
    if (choice.reason.empty() && node.is<op::Reduce, op::Softmax, op::Scan>()) choice.reason = "it is a statistic";
  }

  const Graph& graph_;
  const Narrowing& narrowing_;
  std::vector<bool> live_;
  std::vector<bool> fixed_;
  std::vector<std::vector<NodeId>> users_;
  Evaluator evaluator_;
  std::vector<Facts> facts_;
  std::set<NodeId> wide_updates_;
  std::vector<NodePrecision> result_;
};

}  // namespace

bool only_moves(const Node& node, size_t operand) {
  if (const auto* scatter = node.as<op::Scatter>()) return scatter->combine == Combine::kReplace && operand < 2;
  if (const auto* reduction = node.as<op::Reduce>())
    return reduction->combine == Combine::kMax || reduction->combine == Combine::kMin;
  if (node.applies(ScalarOp::where)) return operand > 0;
  return node.is<op::View, op::Concat>() || (node.is<op::Gather>() && operand == 0);
}

bool is_named(const Node& node, const std::vector<std::string>& globs) {
  const char* layer = node.origin.layer.c_str();
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    return fnmatch(glob.c_str(), layer, 0) == 0 || fnmatch((glob + ".*").c_str(), layer, 0) == 0;
  });
}

std::vector<NodePrecision> choose_precision(const Graph& graph, const Narrowing& narrowing) {
  return Chooser(graph, narrowing).run();
}

}  // namespace ingot

// Sequences and optionals, which exist only while importing: their lengths and positions must be fixed.
#include <algorithm>

#include "codegen/frontends/onnx/operators/common.h"

namespace ingot::onnx {
namespace {

Items one_sequence(Values tensors) { return {{{}, std::move(tensors)}}; }

int64_t position_in(const Site& s, size_t input, int64_t fallback, int64_t last) {
  const int64_t given = s.has(input) ? s.fixed(input).at(0) : fallback;
  const int64_t position = given < 0 ? given + std::ssize(s.sequence(0)) : given;
  require(position >= 0 && position <= last, "its position lies outside the sequence");
  return position;
}

Items split_to_sequence(const Site& s) {
  constexpr size_t kLongest = 4096;
  const Value x = s[0];
  const size_t axis = s.axis(x.rank(), 0);
  const bool keeps_axis = s.flag("keepdims", true) || s.has(1);
  Elements lengths = s.has(1) ? s.numbers(1) : Elements{1};
  if (!s.has(1) || s[1].rank() == 0) {
    const int64_t each = fixed_number(lengths.at(0));
    require(each > 0, "its pieces must not be empty");
    lengths.clear();
    for (int64_t left = fixed_number(x.size(axis)); left > 0 && lengths.size() <= kLongest; left -= each)
      lengths.emplace_back(std::min(left, each));
  }
  Values parts;
  Expr start = 0;
  for (const Expr& length : lengths) {
    s.graph().require_at_run_time(at_least(length, 0), "a piece must not have a negative size");
    parts.push_back(keeps_axis ? slice(x, axis, start, length) : pick(x, axis, start));
    start = start + length;
  }
  s.graph().require_at_run_time(equal(start, x.size(axis)), "a split must cover its axis, in at most 4096 pieces");
  return one_sequence(parts);
}

Value concat_from_sequence(const Site& s) {
  Values parts = s.sequence(0);
  const bool stacks = s.flag("new_axis");
  const size_t axis = s.axis(parts.at(0).rank() + (stacks ? 1 : 0), {});
  for (Value& part : parts) part = stacks ? unsqueeze(part, axis) : part;
  return concat(parts, axis);
}

}  // namespace

void add_sequence_operators(OperatorTable& table) {
  table.add_items("Identity OptionalGetElement", [](const Site& s) { return Items{s.inputs.at(0)}; });
  table.add_items("Optional", [](const Site& s) {
    s.ignore("type");
    return Items{s.has(0) ? s.inputs[0] : Item()};
  });
  table.add_typed("OptionalHasElement",
                  [](const Site& s) { return constant(s.graph(), DType::kBool, {}, s.has(0) ? 1.0 : 0.0); });
  table.add_items("SequenceEmpty SequenceConstruct", [](const Site& s) {
    s.ignore("dtype");
    return one_sequence(s.tensors());
  });
  table.add_items("SequenceInsert", [](const Site& s) {
    Values all = s.sequence(0);
    all.insert(all.begin() + position_in(s, 2, std::ssize(all), std::ssize(all)), s[1]);
    return one_sequence(all);
  });
  table.add_items("SequenceErase", [](const Site& s) {
    Values all = s.sequence(0);
    all.erase(all.begin() + position_in(s, 1, -1, std::ssize(all) - 1));
    return one_sequence(all);
  });
  table.add_typed("SequenceAt",
                  [](const Site& s) { return s.sequence(0)[position_in(s, 1, 0, std::ssize(s.sequence(0)) - 1)]; });
  table.add_typed("SequenceLength",
                  [](const Site& s) { return constant(s.graph(), DType::kI64, {}, std::ssize(s.sequence(0))); });
  table.add_items("SplitToSequence", split_to_sequence);
  table.add_typed("ConcatFromSequence", concat_from_sequence);
}

}  // namespace ingot::onnx

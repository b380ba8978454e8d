#include "codegen/frontends/pt2/sizes.h"

#include <algorithm>
#include <cctype>

#include "codegen/frontends/pt2/archive.h"
#include "codegen/shape/parse.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

Range accepted_range(const Json& constraint) {
  Range range{0, Range::kUnbounded};
  // PyTorch reasons as if no size were 0 or 1, and so does not enforce a minimum of 2 or less.
  if (const Json& low = constraint.at("min_val"); low.is_number() && (low > 2 || low < 0)) range.low = low;
  if (const Json& high = constraint.at("max_val"); high.is_number() && high < Range::kUnbounded) range.high = high;
  require(range.low <= range.high, "a size has an empty range");
  return range;
}

// Whether two sizes are equal once every symbol is at least `least`.
bool equal_from(Expr a, Expr b, int64_t least, const std::vector<SizeVariable>& sizes) {
  Substitution larger;
  for (const SizeVariable& size : sizes) {
    const Range range = size.symbol.range();
    larger[size.name()] = Expr::size(size.name(), {std::clamp(least, range.low, range.high), range.high});
  }
  return provably_equal(substitute(a, larger), substitute(b, larger));
}

// L['xs'][0] becomes xs_0, which is how PyTorch names inputs.
std::string path_as_name(const std::string& path) {
  std::string name = to_identifier(path.substr(1));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

}  // namespace

Expr SizeReader::symbol(const std::string& name) const {
  const auto found = symbols_.find(name);
  if (found == symbols_.end() && layout_symbols_.contains(name)) return layout_symbols_.at(name);
  return found != symbols_.end() ? found->second : unknown_size(name);
}

Range SizeReader::range_of(Expr unknown) const {
  Range range;
  if (unknown.atom() == nullptr || !is_unknown(unknown)) return range;
  const Json constraint = program_.at("range_constraints").value(unknown.atom()->name.substr(1), Json::object());
  const auto end = [&](const char* key, int64_t fallback) {
    return constraint.value(key, Json()).is_number()
               ? std::clamp<int64_t>(constraint.at(key), -Range::kUnbounded, Range::kUnbounded)
               : fallback;
  };
  range = {end("min_val", range.low), end("max_val", range.high)};
  require(range.low <= range.high, "a size has an empty range");
  return range;
}

void SizeReader::settle(Expr unknown, Expr value) {
  if (is_unknown(unknown) && unknown.atom() != nullptr && unknown.atom()->kind == AtomKind::kSize)
    symbols_[unknown.atom()->name.substr(1)] = value;
}

bool SizeReader::is_assumption(const std::string& assertion) const {
  return std::ranges::any_of(assumed_large_, [&](const std::string& name) {
    return assertion.find(fmt::format("expression {} >= 2 ", name)) != std::string::npos;
  });
}

void SizeReader::in_scope(const std::function<void()>& body) {
  const std::map<std::string, Expr> outer = symbols_;
  body();
  symbols_ = outer;
}

// The export's sizes are simpler, but some hold only because PyTorch assumed that no size is 1.
Value SizeReader::fitted(Value x, const TensorType& type) {
  Shape recorded = type.shape_of_value();
  require(recorded.size() == x.rank(),
          "its result is [{}] here but [{}] in the export; reshape its argument to the sizes that it really has",
          join(x.shape()), join(recorded));
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const Expr own = x.size(axis);
    Expr& size = recorded[axis];
    require(!is_unknown(own),
            "its shape depends on data, in a way that is not supported; give it the size as an argument");
    if (range_of(size).low == 2) assumed_large_.insert(size.atom()->name.substr(1));
    settle(size, own);
    if (own == size) continue;
    if (is_unknown(size) || (graph_.is_counted(own) && graph_.is_counted(size)) ||
        (equal_from(own, size, 2, graph_.sizes) && !equal_from(own, size, 1, graph_.sizes)))
      size = own;
  }
  return assume_shape(cast(x, type.dtype), recorded);
}

Expr SizeReader::read(const Json& size) const {
  if (size.contains("as_int")) return size.at("as_int").get<int64_t>();
  if (size.contains("as_bool")) return size.at("as_bool").get<bool>() ? 1 : 0;
  if (size.contains("as_float")) return Expr::real(size.at("as_float").get<double>());
  return parse_expr(size.at("as_expr").at("expr_str").get<std::string>(),
                    [&](const std::string& name) { return symbol(name); });
}

TensorType SizeReader::read_type(const Json& meta) const {
  constexpr int kStridedLayout = 7;
  require(meta.value("layout", kStridedLayout) == kStridedLayout, "sparse and jagged tensors are not supported");
  TensorType type{dtype_from_schema(meta.at("dtype")), {}, {}, read(meta.at("storage_offset"))};
  type.device = meta.value("device", Json()).dump();
  type.is_complex = is_complex_in_schema(meta.at("dtype"));
  for (const Json& size : meta.at("sizes")) type.shape.push_back(read(size));
  for (const Json& stride : meta.at("strides")) type.strides.push_back(read(stride));
  require(type.strides.size() == type.shape.size(), "a tensor's strides do not match its rank");
  for (const Expr& size : type.shape) require(!size.is_real() && size.range().high >= 0, "{} is not a size", size);
  return type;
}

void SizeReader::read_input_layout(const Json& meta) {
  Json numbers = meta.at("strides");
  numbers.push_back(meta.at("storage_offset"));
  // One that only occurs in a product has no value of its own. Any that leaves gaps between rows will do.
  constexpr int64_t kLargeStride = 1 << 20;
  for (const bool alone : {true, false}) {
    for (const Json& number : numbers) {
      if (!number.contains("as_expr")) continue;
      const std::string text = number.at("as_expr").at("expr_str");
      const Json hint = number.at("as_expr").value("hint", Json());
      if (alone && (hint.is_null() || !text.starts_with("Symbol("))) continue;
      parse_expr(text, [&](const std::string& name) {
        if (!symbols_.contains(name))
          layout_symbols_.emplace(name, alone ? hint.at("as_int").get<int64_t>() : kLargeStride);
        return symbol(name);
      });
    }
  }
}

Expr SizeReader::read_input_size(const Json& size, int input, int axis) {
  if (!size.contains("as_expr")) return read(size);
  const Json& constraints = program_.at("range_constraints");
  const std::string text = size.at("as_expr").at("expr_str");
  const std::string fresh_name = "s" + std::to_string(graph_.sizes.size());
  std::string fresh;
  const Expr value = parse_expr(text, [&](const std::string& name) {
    if (fresh.empty() && !symbols_.contains(name)) {
      fresh = name;
      Range range = constraints.contains(name) ? accepted_range(constraints.at(name)) : Range{0, Range::kUnbounded};
      if (axis < 0 && (!constraints.contains(name) || constraints.at(name).at("min_val").is_null()))
        range.low = Range{}.low;
      symbols_[name] = Expr::size(fresh_name, range);
    }
    return symbol(name);
  });
  require(!is_unknown(value), "an input's size {} is not a multiple of one size plus a constant", text);
  if (fresh.empty() || value.constant()) return value;

  const std::optional<Linear> linear = linear_in(value, fresh_name);
  const int64_t scale = linear ? linear->slope.constant().value_or(0) : 0;
  const std::optional<int64_t> offset = linear ? linear->rest.constant() : std::nullopt;
  if (scale <= 0 || !offset) fail("an input's size {} is not a multiple of one size plus a constant", text);
  const Json& hint = size.at("as_expr").value("hint", Json());
  const int64_t example = hint.is_null() ? 2 : (hint.at("as_int").get<int64_t>() - *offset) / scale;
  graph_.sizes.push_back({symbols_[fresh], example, input, axis, scale, *offset});
  return value;
}

void SizeReader::add_guards(const std::map<std::string, int>& input_paths, const std::vector<TensorType>& input_types) {
  const auto resolve = [&](const std::string& path) -> Expr {
    const size_t call = path.find("()");
    const size_t dot = call == std::string::npos ? call : path.rfind('.', call);
    const auto found = input_paths.find(path_as_name(path.substr(0, dot)));
    require(path.starts_with("L[") && found != input_paths.end(), "{} is not an input", path);
    const int position = found->second;
    const TensorType& type = input_types.at(position);
    if (dot == std::string::npos) {
      require(graph_.inputs[position].on_host, "{} is not an integer", path);
      return type.offset;
    }
    // Inputs are always dense here, so a guard on the example's layout is read with that layout.
    if (path.substr(dot) == ".storage_offset()") return type.offset;
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (path.substr(dot) == fmt::format(".size()[{}]", axis)) return type.shape[axis];
      if (path.substr(dot) == fmt::format(".stride()[{}]", axis)) return type.strides[axis];
    }
    fail("{} is not a size", path);
  };
  for (const Json& guard : program_.value("guards_code", Json::array())) {
    const std::string text = guard;
    // The tensor that the example was cut from does not exist here.
    const bool is_about_layout =
        text.find(".stride()") != std::string::npos || text.find(".storage_offset()") != std::string::npos;
    if (text.find("._base") != std::string::npos || (is_about_layout && !layout_symbols_.empty())) continue;
    graph_.require_at_run_time(negation(negation(parse_expr(text, resolve))), "the export assumes " + text);
  }
  for (const auto& [text, constraint] : program_.at("range_constraints").items()) {
    bool of_inputs = true;
    const Expr size = parse_expr(text, [&](const std::string& name) {
      of_inputs &= symbols_.contains(name);
      return of_inputs ? symbol(name) : Expr(1);
    });
    if (!of_inputs || size.is_real() || size.atom() != nullptr) continue;
    const Range range = accepted_range(constraint);
    const Expr below = range.high < Range::kUnbounded ? at_least(range.high, size) : 1;
    graph_.require_at_run_time(both(at_least(size, range.low), below),
                               fmt::format("{} is outside its exported range", size));
  }
}

}  // namespace ingot

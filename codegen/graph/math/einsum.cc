#include "codegen/graph/math/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <utility>

#include "codegen/graph/math/reductions.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

class Contraction {
 public:
  explicit Contraction(const std::vector<Labelled>& operands) {
    for (const Labelled& x : operands) {
      for (size_t axis = 0; axis < x.labels.size(); ++axis) {
        Expr& size = sizes_.emplace(x.labels[axis], 1).first->second;
        size = broadcast_shapes(*x.value.graph, {size}, {x.value.size(axis)})[0];
      }
    }
    for (const Labelled& x : operands) operands_.push_back(with_distinct_labels(x));
  }

  Value result(const Labels& output) const {
    Labelled total = operands_[0];
    for (size_t next = 1; next < operands_.size(); ++next) {
      Labels needed = output;
      for (size_t later = next + 1; later < operands_.size(); ++later)
        needed = joined({needed, operands_[later].labels});
      const Labelled& other = operands_[next];
      total =
          multiply(keep(total, joined({needed, other.labels})), keep(other, joined({needed, total.labels})), needed);
    }
    return arranged(keep(total, output), output, shape_of(output));
  }

 private:
  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  Expr count_of(const Labels& labels) const { return element_count(shape_of(labels)); }

  // Takes the diagonal over a repeated label, and drops the axes that only broadcast.
  Labelled with_distinct_labels(const Labelled& x) const {
    Labelled result;
    for (size_t axis = 0; axis < x.labels.size(); ++axis) {
      const int label = x.labels[axis];
      if (!result.has(label) && (x.value.size(axis) != 1 || sizes_.at(label) == 1)) result.labels.push_back(label);
    }
    const Index at = axis_variables(shape_of(result.labels));
    Index index;
    for (const int label : x.labels) index.push_back(result.has(label) ? at[result.axis(label)] : 0);
    result.value = view(x.value, shape_of(result.labels), index);
    return result;
  }

  static Value arranged(const Labelled& x, const Labels& labels, const Shape& shape) {
    Axes order;
    for (const int label : labels) order.push_back(x.axis(label));
    return reshape(permute(x.value, order), shape);
  }

  // Sums over every other label.
  static Labelled keep(const Labelled& x, const Labels& needed) {
    Axes summed;
    Labels kept;
    for (const int label : x.labels) {
      std::ranges::count(needed, label) > 0 ? kept.push_back(label) : summed.push_back(x.axis(label));
    }
    return {summed.empty() ? x.value : cast(sum(x.value, summed), x.value.dtype()), kept};
  }

  Labelled multiply(const Labelled& a, const Labelled& b, const Labels& needed) const {
    Labels batch;
    Labels rows;
    Labels columns;
    Labels depth;
    for (const int label : a.labels)
      (!b.has(label) ? rows : std::ranges::count(needed, label) > 0 ? batch : depth).push_back(label);
    std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](int label) { return !a.has(label); });
    const auto as_matrices = [&](const Labelled& x, const Labels& own) {
      Shape shape = shape_of(batch);
      shape.insert(shape.end(), {count_of(own), count_of(depth)});
      return arranged(x, joined({batch, own, depth}), shape);
    };
    const Labels labels = joined({batch, rows, columns});
    return {reshape(matmul(as_matrices(a, rows), as_matrices(b, columns)), shape_of(labels)), labels};
  }

  std::map<int, Expr> sizes_;
  std::vector<Labelled> operands_;
};

// Letters label themselves. The axes of an ellipsis count down to -1, so that they line up from the right.
Labels parse_term(const std::string& term, size_t rank) {
  const size_t dots = term.find("...");
  const size_t letters = term.size() - (dots == std::string::npos ? 0 : 3);
  require(dots == std::string::npos ? letters == rank : letters <= rank, "'{}' does not fit a rank of {}", term, rank);
  Labels labels;
  std::ranges::copy_if(term, std::back_inserter(labels), [](unsigned char c) { return std::isalpha(c) != 0; });
  const Labels unnamed = numbered(-static_cast<int>(rank - letters), rank - letters);
  labels.insert(labels.begin() + static_cast<int>(std::min(dots, labels.size())), unnamed.begin(), unnamed.end());
  return labels;
}

}  // namespace

bool Labelled::has(int label) const { return std::ranges::count(labels, label) > 0; }
size_t Labelled::axis(int label) const { return std::ranges::find(labels, label) - labels.begin(); }

Labels joined(std::initializer_list<Labels> groups) {
  Labels all;
  for (const Labels& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

Labels numbered(int first, size_t count) {
  Labels labels;
  while (labels.size() < count) labels.push_back(first++);
  return labels;
}

Value contract(const std::vector<Labelled>& operands, const Labels& output) {
  return Contraction(operands).result(output);
}

Value einsum(const std::string& equation, const Values& operands) {
  const std::string text = replace_all(equation, " ", "");
  const size_t arrow = text.find("->");
  std::string terms = text.substr(0, arrow) + ",";
  std::vector<Labelled> labelled;
  std::map<int, int> uses;
  for (const Value& x : operands) {
    labelled.push_back({x, parse_term(terms.substr(0, terms.find(',')), x.rank())});
    terms.erase(0, terms.find(',') + 1);
    for (const int label : labelled.back().labels) ++uses[label];
  }
  Labels output;
  for (const auto& [label, count] : uses) {
    if (label < 0 || (count == 1 && arrow == std::string::npos)) output.push_back(label);
  }
  if (arrow != std::string::npos) {
    const std::string term = text.substr(arrow + 2);
    const bool has_ellipsis = term.find("...") != std::string::npos;
    output = parse_term(term, has_ellipsis ? term.size() - 3 + output.size() : term.size());
  }
  return contract(labelled, output);
}

size_t distinct_axes(const std::string& equation, size_t rank) {
  const std::string text = replace_all(equation, " ", "");
  const Labels labels = parse_term(text.substr(0, text.find_first_of(",-")), rank);
  return std::set(labels.begin(), labels.end()).size();
}

Value tensordot(Value a, Value b, const Axes& of_a, const Axes& of_b) {
  const Labels first = numbered(0, a.rank());
  Labels second = numbered(static_cast<int>(a.rank()), b.rank());
  Labels output = joined({first, second});
  for (size_t i = 0; i < of_a.size(); ++i) {
    std::erase(output, first.at(of_a[i]));
    std::erase(output, std::exchange(second.at(of_b.at(i)), first[of_a[i]]));
  }
  return contract({{a, first}, {b, second}}, output);
}

}  // namespace ingot

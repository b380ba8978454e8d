#include "codegen/executors/size_limits.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace ingot {
namespace {

// This leaves ten bits for an element's bytes, and for adding up terms and buffers.
constexpr int64_t kMostElements = int64_t{1} << 52;

class ProductFinder {
 public:
  void visit(Expr e) {
    if (magnitude(e) <= kMostElements || !seen_.insert(e).second) return;
    for (const Term& term : e.terms()) {
      for (const Atom* atom : term.factors) {
        for (const Expr& argument : atom->arguments) visit(argument);
      }
      if (!e.is_real() && !term.factors.empty() && own_magnitude({term}) > kMostElements) add(term);
    }
  }

  // Each product of atoms with its largest coefficient, inner ones first.
  std::vector<Term> products;

 private:
  void add(const Term& term) {
    const auto known = std::ranges::find(products, term.factors, &Term::factors);
    Term& product = known != products.end() ? *known : products.emplace_back(Term{1, term.factors});
    product.coefficient = std::max(product.coefficient, std::abs(term.coefficient));
  }

  std::set<Expr> seen_;
};

Expr is_countable(const Term& term) {
  const auto size = [](const Atom* atom) {
    const Expr value = Expr::from_terms({{1, {atom}}});
    return atom->range.low < 0 ? max(call("float", {value}), -call("float", {value})) : value;
  };
  Expr product = size(term.factors[0]);
  for (size_t i = 1; i < term.factors.size(); ++i) product = call("multiply", {product, size(term.factors[i])});
  return at_least(kMostElements / term.coefficient, product);
}

}  // namespace

std::vector<Requirement> size_limits(const Graph& graph) {
  ProductFinder finder;
  const std::vector<bool> live = graph.live_nodes();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id]) finder.visit(element_count(graph[id].shape));
  }
  std::vector<Requirement> limits;
  for (const Term& term : finder.products)
    limits.push_back({is_countable(term), fmt::format("{} elements are too many", Expr::from_terms({term}))});
  std::erase_if(limits, [](const Requirement& limit) { return limit.condition == 1; });
  return limits;
}

}  // namespace ingot

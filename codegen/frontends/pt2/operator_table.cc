#include "codegen/frontends/pt2/operator_table.h"

#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

void OperatorTable::add(std::string_view names, const std::function<Value(const Call&)>& lower, Aliasing aliasing) {
  add_multiple(names, [lower](const Call& call) { return Values{lower(call)}; }, aliasing);
}

void OperatorTable::add_multiple(std::string_view names, const std::function<Values(const Call&)>& lower,
                                 Aliasing aliasing) {
  for (const std::string& name : split(names, ' ')) {
    ensure(entries_.emplace(name, Operator{lower, aliasing, family_}).second, "{} is in the operator table twice",
           name);
  }
}

const OperatorTable& OperatorTable::instance() {
  static const OperatorTable table = [] {
    OperatorTable all;
    const std::pair<const char*, void (*)(OperatorTable&)> families[] = {
        {"Creation and copies", add_creation_operators},
        {"Elementwise", add_elementwise_operators},
        {"Special functions", add_special_operators},
        {"Activations", add_activation_operators},
        {"Views", add_view_operators},
        {"Diagonals and strides", add_strided_operators},
        {"Joining, padding and rearranging", add_assembly_operators},
        {"Indexing", add_indexing_operators},
        {"Embeddings", add_embedding_operators},
        {"Reductions and distances", add_reduction_operators},
        {"Scans, sorting and searching", add_ordering_operators},
        {"Norms and softmax", add_norm_operators},
        {"Losses", add_loss_operators},
        {"Matrix products", add_contraction_operators},
        {"Einsum", add_einsum_operators},
        {"Attention", add_attention_operators},
        {"Convolution", add_convolution_operators},
        {"Pooling and patches", add_pooling_operators},
        {"Interpolation and sampling", add_resampling_operators},
        {"Gradients", add_gradient_operators},
        {"Sizes from data", add_compaction_operators},
        {"Recurrent layers", add_recurrent_operators},
        {kComplexFamily, add_fourier_operators},
        {"Solvers", add_solver_operators},
        {"Random numbers", add_random_operators},
        {"Detection", add_detection_operators},
        {"Quantising", add_quantising_operators},
    };
    for (const auto& [family, add_family] : families) {
      all.family_ = family;
      add_family(all);
    }
    return all;
  }();
  return table;
}

}  // namespace ingot

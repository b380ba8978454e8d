#include "codegen/frontends/pt2/advice.h"

#include "codegen/support/text.h"

namespace ingot {
namespace {

struct Advice {
  const char* names;  // A trailing * matches any ending.
  const char* text;
};

constexpr Advice kAdvice[] = {
    {"_pack_padded_sequence _pad_packed_sequence _nested_*",
     "packed and nested tensors are not supported; run the padded batch, and mask its results"},
    {"is_nonzero equal allclose", "a Python branch depends on data; use torch.cond or torch.where"},
    {"mkldnn_rnn_layer _cudnn_rnn _thnn_fused_*",
     "export without run_decompositions(), which leaves recurrent layers whole"},
    {"poisson geometric cauchy binomial _standard_gamma _sample_dirichlet",
     "this distribution is not supported; build it from torch.rand, or pass the noise in as an input"},
    {"linalg_* _linalg_* lu_* svd qr geqrf ormqr pinverse",
     "this factorisation is not supported; use solve, inv or cholesky, or compute the result beforehand and pass it "
     "in"},
    {"_batch_norm_with_update*", "the model is in training mode; call model.eval() before exporting"},
};

bool matches(const std::string& pattern, std::string name) {
  if (name.ends_with('_')) name.pop_back();
  return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
}

}  // namespace

std::string_view advice_for(const std::string& target) {
  const std::vector<std::string> path = split(target, '.');
  if (path.size() < 2 || path[0] == "_operator") return "this operation on sizes is not supported";
  for (const Advice& advice : kAdvice) {
    for (const std::string& pattern : split(advice.names, ' ')) {
      if (matches(pattern, path[1])) return advice.text;
    }
  }
  return "it has no lowering; try run_decompositions() before saving, or give a kernel with --kernels";
}

}  // namespace ingot

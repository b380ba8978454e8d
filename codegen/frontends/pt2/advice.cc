#include "codegen/frontends/pt2/advice.h"

#include "codegen/support/text.h"

namespace ingot {
namespace {

struct Advice {
  const char* names;  // A trailing * matches any ending.
  const char* text;
};

constexpr Advice kAdvice[] = {
    {"nonzero nonzero_numpy argwhere masked_select unique* _unique* bincount _pack_padded_sequence _nested_*",
     "its shape depends on data; keep the shape and mask with torch.where, or use topk or nonzero_static"},
    {"cond while_loop* map_impl scan associative_scan is_nonzero equal allclose",
     "control flow depends on data; compute both sides and choose with torch.where, or loop in the caller"},
    {"lstm* gru* rnn_* mkldnn_rnn_layer _cudnn_rnn _thnn_fused_*",
     "recurrent layers are not supported; write one step with linear layers, and keep its state in a buffer"},
    {"rand* bernoulli normal* uniform multinomial poisson exponential geometric cauchy log_normal binomial "
     "_standard_gamma _sample_dirichlet",
     "it draws random numbers; call model.eval(), or pass the noise in as an input"},
    {"fft_* _fft_* stft istft complex polar view_as_complex view_as_real imag",
     "complex numbers are not supported; keep real and imaginary parts in separate tensors"},
    {"linalg_* _linalg_* cholesky* lu_* svd qr geqrf ormqr inverse pinverse det logdet slogdet triangular_solve",
     "factorisations and solvers are not supported; compute the result beforehand, and pass it in"},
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

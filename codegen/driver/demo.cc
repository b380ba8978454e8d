#include "codegen/driver/demo.h"

#include <cmath>
#include <cstring>

#include "codegen/driver/pipeline.h"
#include "codegen/driver/session.h"
#include "codegen/support/error.h"
#include "codegen/support/safetensors.h"

namespace ingot {

const EmbeddedFiles& demo_files();

namespace {

NamedTensors embedded_tensors(const std::string& name) {
  return parse_safetensors(Bytes(std::string(demo_files().at(name))), name);
}

std::vector<float> floats(const Tensor& tensor) {
  std::vector<float> values(tensor.bytes.size() / sizeof(float));
  std::memcpy(values.data(), tensor.bytes.data(), tensor.bytes.size());
  return values;
}

double relative_error(const std::vector<float>& got, const std::vector<float>& expected) {
  double difference = 0;
  double size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    difference += std::pow(got.at(i) - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / size);
}

}  // namespace

void compile_demo(const ModelOptions& options, const Path& bundle) {
  const ScratchDirectory scratch;
  const Path model = scratch.path() / "demo.pt2";
  write_file(model, demo_files().at("demo.pt2"));
  write_bundle(translate({model.string()}, options), bundle, {}, true);
}

double check_demo(const Path& bundle, double tolerance) {
  const NamedTensors results = Session(bundle, 0).run(embedded_tensors("inputs.safetensors"));
  const double error =
      relative_error(floats(results.at("logits")), floats(embedded_tensors("expected.safetensors").at("logits")));
  require(error < tolerance, "the result differs from PyTorch's: relative error {:.1e}", error);
  return error;
}

}  // namespace ingot

#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/cli/describe.h"
#include "codegen/driver/manifest.h"
#include "codegen/driver/pipeline.h"
#include "codegen/driver/session.h"
#include "codegen/support/error.h"
#include "device_overrides/registry.h"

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

void show_bundle(const Path& folder) {
  fmt::print("\n{}\nfiles\n", describe_bundle(read_manifest(folder)));
  for (const char* file : {"demo.h", "demo.cpp", "libdemo.so", "weights.safetensors"}) {
    fmt::print("  {:20} {}\n", file, human_bytes(static_cast<int64_t>(std::filesystem::file_size(folder / file))));
  }
  fmt::print("  and kernels/, include/, BUILD, CMakeLists.txt, bundle.json\n\n");
}

}  // namespace

void demo_command(const std::optional<std::string>& output) {
  const ScratchDirectory scratch;
  const Path model = scratch.path() / "demo.pt2";
  write_file(model, demo_files().at("demo.pt2"));
  const Target gpu = default_target();
  Path bundle = output ? Path(*output) : scratch.path() / "gpu";
  fmt::print("Compiling a two-layer transformer for {} in f16.\n", gpu.name);
  std::fflush(stdout);
  write_bundle(translate(model, {.targets = {gpu.name}, .dtype = "f16"}), bundle, {}, true);
  show_bundle(bundle);

  const bool has_gpu = gpu.device->detect().has_value();
  fmt::print("{}\n", has_gpu ? "Running it on the GPU."
                             : "There is no GPU here, so the model runs on the host target instead, in f32.");
  std::fflush(stdout);
  if (!has_gpu) {
    bundle = scratch.path() / "host";
    write_bundle(translate(model, {.targets = {"host"}}), bundle, {}, true);
  }
  const NamedTensors results = Session(bundle, 0).run(embedded_tensors("inputs.safetensors"));
  const double error =
      relative_error(floats(results.at("logits")), floats(embedded_tensors("expected.safetensors").at("logits")));
  require(error < (has_gpu ? 5e-3 : 1e-5), "the result differs from PyTorch's: relative error {:.1e}", error);
  fmt::print("The result matches PyTorch's: relative error {:.1e}.\n", error);
}

}  // namespace ingot

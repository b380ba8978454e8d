#include "codegen/driver/intermediates.h"

#include <cmath>
#include <cstring>
#include <set>

#include "codegen/driver/launches.h"
#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"
#include "codegen/support/safetensors.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

class NonFiniteFinder {
 public:
  void check(const Tensor& tensor, const std::string& place) {
    if (!is_float(tensor.dtype) || seen_.size() == 2) return;
    const Tensor wide = evaluate_cast(tensor, DType::kF64);
    for (size_t at = 0; at < wide.bytes.size() / sizeof(double); ++at) {
      double value = 0;
      std::memcpy(&value, wide.bytes.data() + at * sizeof value, sizeof value);
      if (std::isfinite(value) || !seen_.insert(std::isnan(value)).second) continue;
      findings.push_back(fmt::format("the first {} is in {}, at element {} of {}[{}]",
                                     std::isnan(value) ? "NaN" : "infinity", place, at, tensor.dtype,
                                     join(tensor.shape)));
    }
  }

  std::vector<std::string> findings;

 private:
  std::set<bool> seen_;
};

NamedTensors read_results(const Session& session, const RunSizes& sizes, const Json& launch, void* const* addresses) {
  NamedTensors tensors;
  for (const Json& written : launch.at("writes")) {
    std::vector<int64_t> shape;
    for (const Json& size : written.at("shape")) shape.push_back(sizes.value(size));
    const DType dtype = parse_dtype(written.at("dtype").get<std::string>()).value_or(DType::kU8);
    std::string name = written.at("name");
    while (tensors.contains(name)) name += "'";
    tensors[name] = session.read({dtype, shape, {}}, addresses[written.at("argument").get<size_t>()]);
  }
  return tensors;
}

}  // namespace

void observe_writes(Session& session, const Json& manifest, const NamedTensors& inputs, const WriteObserver& observer) {
  session.set_inputs(inputs);
  const RunSizes sizes(manifest, inputs);
  const std::vector<Json> launches = sizes.launches(running_plan(manifest));
  session.run_observed([&](size_t position, void* const* addresses) {
    observer(position, launches.at(position).at("layer"), read_results(session, sizes, launches[position], addresses));
  });
}

WatchedRun run_watched(Session& session, const Json& manifest, const NamedTensors& inputs,
                       const std::optional<Path>& dump) {
  constexpr size_t kLongestName = 200;
  NonFiniteFinder finder;
  for (const Json& input : manifest.at("inputs")) {
    const std::string name = input.at("name");
    if (inputs.contains(name)) finder.check(inputs.at(name), fmt::format("the input '{}'", name));
  }
  if (dump) std::filesystem::create_directories(*dump);
  observe_writes(
      session, manifest, inputs, [&](size_t position, const std::string& layer, const NamedTensors& results) {
        for (const auto& [name, tensor] : results)
          finder.check(tensor, fmt::format("'{}' of the layer {}", name, layer));
        if (dump) {
          write_safetensors(
              *dump / fmt::format("{:04}_{}.safetensors", position, to_identifier(layer).substr(0, kLongestName)),
              results);
        }
      });
  return {session.outputs(), finder.findings};
}

}  // namespace ingot

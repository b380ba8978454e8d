#include "codegen/weights/weights.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"
#include "codegen/support/hash.h"
#include "codegen/support/parallel.h"
#include "codegen/weights/graph_json.h"
#include "weights_format.h"

namespace ingot {
namespace {

// The checksum is known last, so the header leaves room for the longest.
std::string header_with(const WeightLayout& layout, uint64_t checksum) {
  std::vector<SafetensorsEntry> tensors;
  tensors.reserve(layout.entries.size());
  for (const WeightLayout::Entry& entry : layout.entries) tensors.push_back(entry.tensor);
  return safetensors_header(tensors, {{ingot_runtime::kLayoutKey, layout.fingerprint},
                                      {ingot_runtime::kChecksumKey, fmt::format("{:020}", checksum)}});
}

}  // namespace

WeightLayout layout_of(const Graph& transforms) {
  std::vector<SafetensorsEntry> tensors;
  for (const auto& [name, id] : transforms.outputs) {
    tensors.push_back(
        {name, transforms[id].dtype, static_sizes(transforms[id].shape).value_or(std::vector<int64_t>{})});
  }
  WeightLayout layout = WeightLayout::of(std::move(tensors));
  // Equal names and shapes are not enough: one model's square weight may be the transpose of another's.
  layout.fingerprint =
      content_hash(layout.fingerprint + graph_to_json(transforms).dump(-1, ' ', false, Json::error_handler_t::replace));
  return layout;
}

std::vector<std::string> write_weights(const Graph& transforms, const WeightLayout& layout, const Path& path) {
  const auto data_start = static_cast<int64_t>(header_with(layout, 0).size());
  OutputFile file(path);
  file.write_at(0, header_with(layout, 0));
  std::mutex mutex;
  std::set<std::string> warnings;
  const auto warn = [&](NodeId cast) {
    NodeId source = cast;
    while (!transforms[source].inputs.empty()) source = transforms[source].inputs[0];
    const auto* weight = transforms[source].as<op::Weight>();
    const std::scoped_lock lock(mutex);
    warnings.insert(fmt::format("'{}' has values too large for {}, so results will be wrong wherever they count",
                                weight != nullptr ? weight->name : "a constant", transforms[cast].dtype));
  };
  const Evaluator evaluator(
      transforms, [&](const std::string& name) { return transforms.stored.at(name).tensor; }, warn);
  Progress progress("writing weights", transforms.outputs.size());
  parallel_for(transforms.outputs.size(), [&](size_t i) {
    const auto& [name, id] = transforms.outputs[i];
    const WeightLayout::Entry& entry = *layout.find(name);
    const Tensor tensor = evaluator.evaluate(id);
    ensure(std::cmp_equal(tensor.bytes.size(), entry.bytes), "the weight '{}' has the wrong size", name);
    file.write_at(data_start + entry.file_offset, tensor.bytes.view());
    progress.advance();
  });
  for (const auto& [name, stored] : transforms.stored) stored.tensor.bytes.release_pages();
  const Bytes written = Bytes::map(path);
  const std::string_view data = written.view().substr(data_start);
  file.write_at(0, header_with(layout, ingot_runtime::weights_checksum(data.data(), data.size())));
  return {warnings.begin(), warnings.end()};
}

}  // namespace ingot

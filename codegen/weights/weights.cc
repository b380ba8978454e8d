#include "codegen/weights/weights.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "codegen/graph/evaluate.h"
#include "codegen/support/budget.h"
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

constexpr size_t kPieceBytes = size_t{16} << 20;

// Visits mapped bytes a piece at a time, and gives each piece's pages back.
void for_each_piece(const Bytes& bytes, const std::function<void(size_t, const Bytes&)>& visit) {
  size_t start = 0;
  do {
    const Bytes piece = bytes.slice(start, std::min(kPieceBytes, bytes.size() - start));
    visit(start, piece);
    piece.release_pages();
  } while ((start += kPieceBytes) < bytes.size());
}

// What evaluating a node touches.
struct Footprint {
  std::set<NodeId> nodes;
  std::vector<std::string> sources;
  int64_t bytes = 0;

  void add(const Graph& graph, NodeId id) {
    if (!nodes.insert(id).second) return;
    const Node& node = graph[id];
    bytes += element_count(node.shape).constant().value_or(0) * byte_size(node.dtype);
    if (const auto* weight = node.as<op::Weight>()) sources.push_back(weight->name);
    for (const NodeId input : node.inputs) add(graph, input);
  }
};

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
  // A last cast is made piece by piece, so a large table needs no second copy.
  const auto whole_part = [&](NodeId id) {
    const auto* change = transforms[id].as<op::Cast>();
    return change != nullptr && *change == op::Cast{} ? transforms[id].inputs[0] : id;
  };
  std::vector<Footprint> footprints(transforms.outputs.size());
  for (size_t i = 0; i < footprints.size(); ++i) footprints[i].add(transforms, whole_part(transforms.outputs[i].node));
  Budget memory(int64_t{1} << 30);
  Progress progress("writing weights", transforms.outputs.size());
  parallel_for(transforms.outputs.size(), [&](size_t i) {
    const auto& [name, id] = transforms.outputs[i];
    const WeightLayout::Entry& entry = *layout.find(name);
    const bool is_streamed = transforms[whole_part(id)].is<op::Weight>();
    const Budget::Share share(memory, is_streamed ? 4 * int64_t{kPieceBytes} : footprints[i].bytes);
    const Tensor whole = evaluator.evaluate(whole_part(id));
    const DType dtype = transforms[id].dtype;
    ensure(element_count(whole.shape) * byte_size(dtype) == entry.bytes, "the weight '{}' has the wrong size", name);
    for_each_piece(whole.bytes, [&](size_t start, const Bytes& bytes) {
      const Tensor piece{whole.dtype, {std::ssize(bytes) / byte_size(whole.dtype)}, bytes};
      if (dtype != piece.dtype && overflows(piece, dtype)) warn(id);
      file.write_at(
          data_start + entry.file_offset + static_cast<int64_t>(start) / byte_size(whole.dtype) * byte_size(dtype),
          evaluate_cast(piece, dtype).bytes.view());
    });
    for (const std::string& source : footprints[i].sources) transforms.stored.at(source).tensor.bytes.release_pages();
    progress.advance();
  });
  const Bytes written = Bytes::map(path);
  ingot_runtime::WeightsChecksum running;
  uint64_t checksum = 0;
  for_each_piece(written.slice(data_start, written.size() - data_start),
                 [&](size_t /*start*/, const Bytes& piece) { checksum = running.add(piece.data(), piece.size()); });
  file.write_at(0, header_with(layout, checksum));
  return {warnings.begin(), warnings.end()};
}

}  // namespace ingot

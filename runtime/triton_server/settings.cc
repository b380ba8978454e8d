#include "runtime/triton_server/settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/triton_server/padding.h"
#include "runtime/triton_server/server_api.h"

namespace ingot_triton {

using server::reject;

Settings read_settings(std::string_view text, const ingot_loader::Library& library) {
  const nlohmann::json config = nlohmann::json::parse(text);
  Settings settings{.batched = config.value("max_batch_size", 0) > 0};
  if (library->state_bytes > 0) {
    if (settings.batched || !config.contains("sequence_batching"))
      reject("a model with state needs sequence_batching, and a max_batch_size of 0");
    const nlohmann::json oldest = config.at("sequence_batching").value("oldest", nlohmann::json::object());
    settings.sequences = std::max(1, oldest.value("max_candidate_sequences", 1));
    const uint64_t idle = config.at("sequence_batching").value("max_sequence_idle_microseconds", uint64_t{0});
    if (idle > 0) settings.idle_limit = std::chrono::microseconds(std::min<uint64_t>(idle, INT64_MAX));
  }
  const auto has_rows = [](const IngotTensorInfo& info) { return info.ndim > 0 && info.shape[0] < 0; };
  const bool can_batch = library->input_count > 0 && std::ranges::all_of(library.inputs(), has_rows) &&
                         std::ranges::all_of(library.outputs(), has_rows);
  if (settings.batched && !can_batch)
    reject("max_batch_size must be 0 unless the first axis of every input and output varies");
  if (settings.batched && (library.entries().size() > 1 || library.entry(0).has_counted_outputs != 0))
    reject("max_batch_size must be 0 for a model with several entries, or with sizes that depend on data");
  const nlohmann::json parameters = config.value("parameters", nlohmann::json::object());
  for (size_t i = 0; settings.batched && i < library->input_count; ++i) {
    const IngotTensorInfo& input = library->inputs[i];
    const auto value = parameters.find(std::string("pad.") + input.name);
    if (value != parameters.end()) settings.padding[i] = element_of(value->at("string_value"), input.dtype);
  }
  return settings;
}

}  // namespace ingot_triton

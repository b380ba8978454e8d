#pragma once

#include <chrono>
#include <map>
#include <string>
#include <string_view>

#include "ingot_loader.h"

namespace ingot_triton {

// What the backend takes from config.pbtxt.
struct Settings {
  bool batched = false;
  size_t sequences = 0;                                            // For each instance; 0 unless the model has state.
  std::chrono::microseconds idle_limit = std::chrono::seconds(1);  // The server's default.
  // For each input whose sizes may differ within a batch, by position: the element that pads it.
  std::map<size_t, std::string> padding = {};
};

// From the JSON that the server makes of that file.
Settings read_settings(std::string_view text, const ingot_loader::Library& library);

}  // namespace ingot_triton

// Writes a bundle's entry in a model repository of Triton Inference Server.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/support/files.h"

namespace ingot {

struct TritonOptions {
  std::string bundle;
  std::string repository;
  std::optional<std::string> name;
  std::optional<std::string> weights;
  int version = 1;
  int instances = 1;
  int max_batch = 0;
  int queue_microseconds = 100;
  int sequences = 8;
  bool pad = false;
  std::vector<std::string> pad_values;  // NAME=VALUE.
};

struct TritonModel {
  Path folder;
  std::string name;
  bool kept_users_config = false;
  bool could_batch = false;  // As far as the shapes show.
};

TritonModel add_to_triton_repository(const TritonOptions& options);

}  // namespace ingot

// Reads from PTX what the driver would: its lowest GPU, and each kernel's parameters and block bound.
#include <sstream>

#include "tests/support/stand_in_driver/state.h"

namespace stand_in {

Image read_ptx(const void* text) {
  Image found{.compiles_at_load = true};
  KernelFacts* kernel = nullptr;
  bool in_parameters = false;
  std::istringstream words(static_cast<const char*>(text));
  const auto next = [&] {
    std::string word;
    words >> word;
    return word;
  };
  for (std::string word = next(); !word.empty(); word = next()) {
    if (word == ".target") found.capability = std::stoi(next().substr(3));
    if (word == ".entry") {
      const std::string name = next();
      kernel = &found.kernels[name.substr(0, name.find('('))];
      in_parameters = name.back() == '(';
    }
    if (word == ")") in_parameters = false;
    if (word == ".param" && in_parameters) kernel->parameter_sizes.push_back(std::stoul(next().substr(2)) / 8);
    if (word == ".maxntid" && kernel != nullptr) kernel->most_threads = std::stoi(next());
  }
  if (found.capability == 0) answer(CUDA_ERROR_INVALID_IMAGE);
  return found;
}

}  // namespace stand_in

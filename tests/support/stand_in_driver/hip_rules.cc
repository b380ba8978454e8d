// AMD's limits and images.
#include <elf.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "tests/support/stand_in_driver/state.h"

namespace stand_in {
namespace {

void check_grid(const Launch& launch) {
  const auto& [x, y, z] = launch.grid;
  valid(x <= INT32_MAX && y <= 65536 && z <= 65536, "the grid is too large");
  for (int axis = 0; axis < 3; ++axis) {
    valid(uint64_t{launch.grid[axis]} * launch.block[axis] <= UINT32_MAX, "the grid has 2^32 threads on one axis");
  }
}

nlohmann::json metadata_of(const char* bytes) {
  constexpr unsigned kMetadataNote = 32;
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  const auto header = read<Elf64_Ehdr>(bytes);
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read<Elf64_Shdr>(bytes + header.e_shoff + i * header.e_shentsize);
    for (size_t at = 0; section.sh_type == SHT_NOTE && at < section.sh_size;) {
      const auto note = read<Elf64_Nhdr>(bytes + section.sh_offset + at);
      const char* body = bytes + section.sh_offset + at + sizeof note + padded(note.n_namesz);
      if (note.n_type == kMetadataNote) return nlohmann::json::from_msgpack(body, body + note.n_descsz);
      at += sizeof note + padded(note.n_namesz) + padded(note.n_descsz);
    }
  }
  answer(CUDA_ERROR_INVALID_IMAGE);
}

Image read_code_object(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) answer(CUDA_ERROR_INVALID_IMAGE);
  const nlohmann::json metadata = metadata_of(bytes);
  const std::string target = metadata.at("amdhsa.target");
  Image found{std::stoi(target.substr(target.find("gfx") + 3), nullptr, 16)};
  for (const nlohmann::json& kernel : metadata.at("amdhsa.kernels")) {
    KernelFacts& facts = found.kernels[kernel.at(".name")];
    facts.static_shared_bytes = kernel.at(".group_segment_fixed_size");
    facts.most_threads = kernel.at(".max_flat_workgroup_size");
    for (const nlohmann::json& argument : kernel.value(".args", nlohmann::json::array())) {
      if (argument.at(".value_kind").get<std::string>().starts_with("hidden_")) continue;
      facts.parameter_sizes.push_back(argument.at(".size"));
    }
  }
  return found;
}

bool runs_on(const Image& image, int capability) { return image.capability == capability; }

}  // namespace

const Rules kRules = {64 * 1024, 64 * 1024, true, check_grid, read_code_object, runs_on};

}  // namespace stand_in

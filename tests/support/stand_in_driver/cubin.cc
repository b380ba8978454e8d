// Reads from a real cubin what the driver would: its GPU, and each kernel's parameters and limits.
#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "tests/support/stand_in_driver/state.h"

namespace stand_in {
namespace {

// A record is a format, an id and two bytes, which in format 4 give the length of what follows.
void read_attributes(std::string_view records, KernelFacts& facts) {
  constexpr char kMostThreads = 0x05;
  constexpr char kParameter = 0x17;
  constexpr char kLargeParameter = 0x45;
  while (records.size() >= 4) {
    const char* payload = records.data() + 4;
    if (records[1] == kMostThreads) {
      const auto bound = read<Triple>(payload);
      facts.most_threads = bound[0] * bound[1] * bound[2];
    } else if (records[1] == kParameter || records[1] == kLargeParameter) {
      const size_t ordinal = read<uint16_t>(payload + 4);
      const auto word = read<uint32_t>(payload + 8);
      facts.parameter_sizes.resize(std::max(facts.parameter_sizes.size(), ordinal + 1));
      facts.parameter_sizes[ordinal] = records[1] == kParameter ? word >> 18 : word & 0xffff;
    }
    records.remove_prefix(4 + (records[0] == 4 ? read<uint16_t>(records.data() + 2) : 0));
  }
}

}  // namespace

Image read_cubin(const void* image) {
  const auto* bytes = static_cast<const char*>(image);
  if (std::strncmp(bytes, ELFMAG, SELFMAG) != 0) return read_ptx(image);
  const auto header = read<Elf64_Ehdr>(bytes);
  const auto section = [&](size_t i) { return read<Elf64_Shdr>(bytes + header.e_shoff + i * header.e_shentsize); };
  Image found{static_cast<int>(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff)};
  // From sm_90 on, a shared section also counts what the system reserves.
  const int reserved = found.capability >= 90 ? 1024 : 0;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const Elf64_Shdr own = section(i);
    const std::string name = bytes + section(header.e_shstrndx).sh_offset + own.sh_name;
    if (name.starts_with(".nv.info.")) {
      read_attributes({bytes + own.sh_offset, own.sh_size}, found.kernels[name.substr(9)]);
    } else if (name.starts_with(".nv.shared.")) {
      found.kernels[name.substr(11)].static_shared_bytes = std::max(static_cast<int>(own.sh_size) - reserved, 0);
    }
  }
  return found;
}

}  // namespace stand_in

#include "codegen/user_kernels/binaries/cubin.h"

#include <cxxabi.h>
#include <elf.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <memory>

#include "codegen/user_kernels/binaries/reading.h"

namespace ingot {
namespace {

constexpr size_t kLongestSymbol = 1 << 16;
constexpr size_t kMostKernels = 1 << 14;
constexpr int kMostParameterBytes = 32764;

enum Attribute : uint8_t {
  kMostThreads = 0x05,
  kExactArchitecture = 0x09,  // In .nv.compat.
  kRequiredBlock = 0x10,
  kFrameSize = 0x11,
  kParameter = 0x17,
  kRegisters = 0x2f,
  kCluster = 0x3d,
  kLargeParameter = 0x45,
};

struct Record {
  uint8_t attribute;
  std::string_view payload;
};

// Each record has a format, an attribute and two bytes. In format 4 those give the length of what follows.
std::vector<Record> records_in(std::string_view section) {
  std::vector<Record> records;
  for (size_t at = 0; at < section.size();) {
    const bool is_long = read_at<uint8_t>(section, at) == 4;
    const size_t length = is_long ? read_at<uint16_t>(section, at + 2) : 0;
    records.push_back(
        {read_at<uint8_t>(section, at + 1), is_long ? part_of(section, at + 4, length) : part_of(section, at + 2, 2)});
    at += 4 + length;
  }
  return records;
}

std::string_view string_at(std::string_view table, uint64_t offset) {
  const std::string_view rest = part_of(table, offset, table.size() - std::min<uint64_t>(offset, table.size()));
  const size_t end = rest.substr(0, kLongestSymbol).find('\0');
  require(end != std::string_view::npos, "it is damaged: a name has no end");
  return rest.substr(0, end);
}

Extent read_extent(std::string_view payload) {
  const auto extent = read_at<Extent>(payload, 0);
  require(std::ranges::all_of(extent, [](int size) { return size >= 1 && size <= 1 << 16; }),
          "it is damaged: a kernel has an impossible block or cluster");
  return extent;
}

class CubinReader {
 public:
  explicit CubinReader(std::string_view bytes) : bytes_(bytes), header_(read_at<Elf64_Ehdr>(bytes, 0)) {
    require(header_.e_ident[EI_CLASS] == ELFCLASS64 && header_.e_machine == EM_CUDA,
            "it is an ELF file, but not a cubin; nvcc -cubin makes one");
    require(header_.e_type == ET_EXEC,
            "it is relocatable code; link it with nvcc -dlink -cubin, or compile without -rdc");
    part_of(bytes, header_.e_phoff, uint64_t{header_.e_phnum} * header_.e_phentsize);
    part_of(bytes, header_.e_shoff, header_.e_shnum * sizeof(Elf64_Shdr));
    const std::string_view names = content(section(header_.e_shstrndx));
    for (size_t i = 0; i < header_.e_shnum; ++i) {
      const Elf64_Shdr each = section(i);
      if (each.sh_type == SHT_PROGBITS) content(each);
      by_name_.emplace(string_at(names, each.sh_name), each);
    }
  }

  Cubin read() const {
    Cubin cubin{architecture(), {}};
    require(by_name_.contains(".symtab"), "it is damaged: it has no symbol table");
    const std::string_view symbols = content(by_name_.at(".symtab"));
    const std::string_view names = content(section(by_name_.at(".symtab").sh_link));
    std::map<size_t, int> registers;
    std::map<size_t, int64_t> frames;
    for (const auto& [attribute, payload] : records(".nv.info")) {
      if (attribute == kRegisters) registers[read_at<uint32_t>(payload, 0)] = read_at<uint16_t>(payload, 4);
      if (attribute == kFrameSize) frames[read_at<uint32_t>(payload, 0)] = read_at<uint32_t>(payload, 4);
    }
    for (size_t i = 0; i < symbols.size() / sizeof(Elf64_Sym); ++i) {
      constexpr int kIsEntry = 0x10;
      const auto symbol = read_at<Elf64_Sym>(symbols, i * sizeof(Elf64_Sym));
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || (symbol.st_other & kIsEntry) == 0) continue;
      require(cubin.kernels.size() < kMostKernels, "it has more than {} kernels", kMostKernels);
      cubin.kernels.push_back(kernel(std::string(string_at(names, symbol.st_name)), cubin.architecture));
      cubin.kernels.back().registers = registers[i];
      cubin.kernels.back().stack_bytes = frames[i];
    }
    return cubin;
  }

 private:
  Elf64_Shdr section(size_t position) const {
    require(position < header_.e_shnum, "it is damaged: it refers to a section that it does not have");
    return read_at<Elf64_Shdr>(bytes_, header_.e_shoff + position * sizeof(Elf64_Shdr));
  }

  std::string_view content(const Elf64_Shdr& of) const { return part_of(bytes_, of.sh_offset, of.sh_size); }

  std::vector<Record> records(const std::string& name) const {
    return by_name_.contains(name) ? records_in(content(by_name_.at(name))) : std::vector<Record>{};
  }

  CudaArchitecture architecture() const {
    const uint32_t flags = header_.e_flags;
    if (header_.e_ident[EI_ABIVERSION] < 8) return {static_cast<int>(flags & 0xff), (flags & 0x800) != 0};
    const auto is_exact = [](const Record& record) {
      return record.attribute == kExactArchitecture && record.payload.starts_with('\1');
    };
    return {static_cast<int>((flags >> 8) & 0xff),
            (flags & 0x8) != 0 || std::ranges::any_of(records(".nv.compat"), is_exact)};
  }

  BinaryKernel kernel(const std::string& symbol, CudaArchitecture built_for) const {
    require(by_name_.contains(".nv.info." + symbol), "it is damaged: a kernel has no parameter table");
    BinaryKernel found{.symbol = symbol};
    std::map<int, int> sizes;
    for (const auto& [attribute, payload] : records(".nv.info." + symbol)) {
      if (attribute == kRequiredBlock) found.block = read_extent(payload);
      if (attribute == kCluster) found.cluster = read_extent(payload);
      if (attribute == kMostThreads) {
        const Extent bound = read_extent(payload);
        found.most_threads = int64_t{bound[0]} * bound[1] * bound[2];
      }
      if (attribute != kParameter && attribute != kLargeParameter) continue;
      const auto word = read_at<uint32_t>(payload, 8);
      sizes[read_at<uint16_t>(payload, 4)] = static_cast<int>(attribute == kParameter ? word >> 18 : word & 0xffff);
    }
    for (const auto& [ordinal, size] : sizes) {
      require(ordinal == std::ssize(found.parameter_bytes) && size > 0 && size <= kMostParameterBytes,
              "it is damaged: a kernel's parameter table makes no sense");
      found.parameter_bytes.push_back(size);
    }
    if (const auto shared = by_name_.find(".nv.shared." + symbol); shared != by_name_.end()) {
      // From sm_90 on the section also covers the KiB that the system keeps for itself.
      const auto size = static_cast<int64_t>(std::min<uint64_t>(shared->second.sh_size, INT32_MAX));
      found.static_shared_bytes = std::max<int64_t>(size - (built_for.capability >= 90 ? 1024 : 0), 0);
    }
    return found;
  }

  std::string_view bytes_;
  Elf64_Ehdr header_;
  std::map<std::string_view, Elf64_Shdr> by_name_;
};

}  // namespace

CudaArchitecture CudaArchitecture::named(std::string_view name) {
  CudaArchitecture architecture{0, name.ends_with('a')};
  if (name.starts_with("sm_")) std::from_chars(name.data() + 3, name.data() + name.size(), architecture.capability);
  return architecture;
}

std::string CudaArchitecture::name() const { return fmt::format("sm_{}{}", capability, exact ? "a" : ""); }

bool CudaArchitecture::runs_on(CudaArchitecture target) const {
  const auto is_tegra = [](int own) { return own == 87 || own == 101 || own == 110; };
  if (exact || is_tegra(capability) || is_tegra(target.capability)) return capability == target.capability;
  return capability / 10 == target.capability / 10 && capability <= target.capability;
}

bool is_elf(std::string_view bytes) { return bytes.starts_with(ELFMAG); }

bool is_cubin(std::string_view bytes) {
  return is_elf(bytes) && bytes.size() >= sizeof(Elf64_Ehdr) && read_at<Elf64_Ehdr>(bytes, 0).e_machine == EM_CUDA;
}

Cubin parse_cubin(std::string_view bytes) {
  require(is_elf(bytes), "it is not a cubin");
  return CubinReader(bytes).read();
}

std::optional<std::string> demangle(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return std::nullopt;
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                    std::free);
  return text != nullptr ? std::optional<std::string>(text.get()) : std::nullopt;
}

}  // namespace ingot

#include "codegen/frontends/pt2/archive.h"

#include <algorithm>
#include "codegen/frontends/pt2/wrong_files.h"
#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {
namespace {

constexpr int kSchemaMajor = 8;
constexpr int64_t kLargestJson = 256'000'000;
// A stride of zero lets a few stored bytes stand for any number.
constexpr int64_t kMostExpandedBytes = 4'000'000'000;

// What macOS adds to an archive does not count.
std::vector<Path> files_in(const ZipArchive& zip) {
  std::vector<Path> files;
  for (const Path name : zip.names()) {
    if (name.has_filename() && !name.filename().string().starts_with("._")) files.push_back(name);
  }
  return files;
}

ZipArchive open_zip(const Bytes& file) {
  if (!file.view().starts_with("PK")) refuse_file(file.view());
  return ZipArchive(file);
}

// A .pt2 that was itself put in a zip file is taken out.
ZipArchive open_archive(const Bytes& file) {
  ZipArchive zip = open_zip(file);
  const std::vector<Path> files = files_in(zip);
  return files.size() == 1 && files[0].extension() == ".pt2" ? open_zip(zip.read(files[0].string())) : zip;
}

Path find_program_file(const ZipArchive& zip) {
  std::vector<Path> programs = files_in(zip);
  std::erase_if(programs, [](const Path& file) {
    return file.parent_path().filename() != "models" || file.extension() != ".json";
  });
  if (programs.empty()) refuse_archive(zip.names());
  require(programs.size() == 1, "the archive holds several programs ({}); save each with its own torch.export.save",
          join(programs, ", ", [](const Path& file) { return file.stem().string(); }));
  return programs[0];
}

std::vector<int64_t> fixed_integers(const Json& list) {
  std::vector<int64_t> values;
  for (const Json& entry : list) values.push_back(entry.at("as_int").get<int64_t>());
  return values;
}

}  // namespace

DType dtype_from_schema(int64_t code) {
  switch (code) {
    case 1: return DType::kU8;
    case 2: return DType::kI8;
    case 3: return DType::kI16;
    case 4: return DType::kI32;
    case 5: return DType::kI64;
    case 6:
    case 9: return DType::kF16;
    case 7:
    case 10: return DType::kF32;
    case 8:
    case 11: return DType::kF64;
    case 12: return DType::kBool;
    case 13: return DType::kBF16;
    case 28: return DType::kU16;
    case 29: return DType::kF8E4M3;
    case 30: return DType::kF8E5M2;
    case 34: return DType::kU32;
    case 35: return DType::kU64;
    default:
      fail("element type {} is not supported; use f64, f32, f16, bf16, float8_e4m3fn, float8_e5m2, an integer or bool",
           code);
  }
}

bool is_complex_in_schema(int64_t code) { return code >= 9 && code <= 11; }

Pt2Archive::Pt2Archive(const Bytes& file) : zip_(open_archive(file)) {
  const Path program_file = find_program_file(zip_);
  const std::string name = program_file.stem().string();
  root_ = program_file.string().substr(0, program_file.string().rfind("models/"));
  program_ = read_json(fmt::format("models/{}.json", name));
  const int major = program_.at("schema_version").at("major");
  require(major == kSchemaMajor, "the export has schema {}, and this Ingot reads schema {}; {}", major, kSchemaMajor,
          major > kSchemaMajor ? "upgrade Ingot, or export with an earlier PyTorch" : kExportAgain);
  const std::string weights_file = fmt::format("data/weights/{}_weights_config.json", name);
  require(zip_.contains(root_ + weights_file), "the weights are pickled, as before PyTorch 2.9; {}", kExportAgain);
  require(!zip_.contains(root_ + "byteorder") || zip_.read(root_ + "byteorder").view() != "big",
          "the export is from a big-endian machine; export it on a little-endian one");
  weights_ = read_json(weights_file).at("config");
  constants_ = read_json(fmt::format("data/constants/{}_constants_config.json", name)).at("config");
}

Json Pt2Archive::read_json(const std::string& name) const {
  require(std::cmp_less_equal(zip_.size_of(root_ + name), kLargestJson), "{} is larger than the limit of {}", name,
          human_bytes(kLargestJson));
  return parse_json(zip_.read(root_ + name).view(), name);
}

Pt2Archive::Stored Pt2Archive::stored(const std::string& name) {
  const bool is_weight = weights_.contains(name);
  require(is_weight || constants_.contains(name), "the archive has no data for '{}'", name);
  const Json& entry = (is_weight ? weights_ : constants_).at(name);
  require(!entry.value("use_pickle", false),
          "'{}' is a pickled tensor subclass, and Ingot unpickles nothing; save `program.run_decompositions({{}})`, "
          "which unwraps "
          "torchao's weights, or let `ingot.compile` export the module",
          name);
  const Json& meta = entry.at("tensor_meta");
  require(meta.at("device").at("type") != "meta",
          "'{}' is on the meta device and has no values; load the weights before exporting", name);

  const std::string payload =
      (is_weight ? "data/weights/" : "data/constants/") + entry.at("path_name").get<std::string>();
  if (!payloads_.contains(payload)) payloads_[payload] = zip_.read(root_ + payload);
  const Json layout = {meta.at("dtype"), meta.at("sizes"), meta.at("strides"), meta.at("storage_offset")};
  const DType dtype = dtype_from_schema(meta.at("dtype"));
  std::vector<int64_t> shape = fixed_integers(meta.at("sizes"));
  std::vector<int64_t> strides = fixed_integers(meta.at("strides"));
  int64_t offset = meta.at("storage_offset").at("as_int");
  if (is_complex_in_schema(meta.at("dtype"))) {
    const auto doubled = [](int64_t count) { return 2 * std::clamp(count, -Range::kUnbounded, Range::kUnbounded - 1); };
    std::ranges::transform(strides, strides.begin(), doubled);
    offset = doubled(offset);
    shape.push_back(2);
    strides.push_back(1);
  }
  require(std::cmp_less_equal(element_count(shape) * byte_size(dtype), payloads_[payload].size() + kMostExpandedBytes),
          "'{}' has shape [{}], which expands its stored data by more than the limit of {}", name, join(shape),
          human_bytes(kMostExpandedBytes));
  return {evaluate_strided(payloads_[payload], dtype, shape, strides, offset), payload, payload + layout.dump(),
          strides, offset};
}

Tensor Pt2Archive::storage_of(const Stored& stored) const {
  const Bytes& bytes = payloads_.at(stored.payload);
  const DType dtype = stored.tensor.dtype;
  return evaluate_strided(bytes, dtype, {static_cast<int64_t>(bytes.size()) / byte_size(dtype)}, {1}, 0);
}

}  // namespace ingot

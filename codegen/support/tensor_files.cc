#include "codegen/support/tensor_files.h"

#include <algorithm>

#include "codegen/support/error.h"
#include "codegen/support/npy.h"
#include "codegen/support/zip.h"
#include "codegen/support/zip_writer.h"

namespace ingot {
namespace {

constexpr const char* kConvertPickle =
    "this is a pickle, such as torch.save writes, and Ingot unpickles nothing; convert it in Python with "
    "safetensors.torch.save_file(torch.load(FILE), \"tensors.safetensors\") if it holds a dict of tensors, or "
    "numpy.save(\"tensor.npy\", torch.load(FILE).numpy(force=True)) if it holds one";

NamedTensors parse_npz(const ZipArchive& archive) {
  const std::vector<std::string> names = archive.names();
  const auto has = [&](std::string_view end) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.ends_with(end); });
  };
  require(!has("models/model.json"), "this is an exported program, not a file of tensors");
  require(!has("data.pkl"), "{}", kConvertPickle);
  require(names.empty() || has(".npy"), "this zip archive has no .npy files; write one with numpy.savez");
  NamedTensors tensors;
  for (const std::string& name : names) {
    // macOS adds a file of attributes for each that it zips.
    if (name.ends_with(".npy") && !name.starts_with("__MACOSX/"))
      tensors[name.substr(0, name.size() - 4)] = parse_npy(archive.read(name), name);
  }
  return tensors;
}

}  // namespace

NamedTensors parse_tensors(const Bytes& file, const Path& path, ForeignTypes foreign) {
  const std::string_view bytes = file.view();
  // A safetensors file starts with a length, whose low bytes may be anything.
  if (bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5))
    return parse_safetensors(file, path.string(), foreign);
  NamedTensors tensors;
  if (is_npy(bytes)) {
    tensors[path.stem().string()] = parse_npy(file, path.string());
  } else if (bytes.starts_with("PK")) {
    try {
      tensors = parse_npz(ZipArchive(file));
    } catch (const UserError& error) {
      fail("{}: {}", path.string(), error.what());
    }
  } else {
    require(!bytes.starts_with('\x80'), "{}: {}", path.string(), kConvertPickle);
    require(bytes.size() > 8 && bytes[8] == '{', "{} is not a safetensors file, an .npz or a .npy", path.string());
    return parse_safetensors(file, path.string(), foreign);
  }
  for (const auto& [name, tensor] : tensors) {
    if (foreign == ForeignTypes::kRefuse) require_known_type(name, tensor);
  }
  return tensors;
}

NamedTensors read_tensors(const Path& path, ForeignTypes foreign) {
  return parse_tensors(Bytes::map(path), path, foreign);
}

void write_npz(const Path& path, const NamedTensors& tensors) {
  std::map<std::string, std::string> headers;
  std::vector<ZipEntry> entries;
  for (const auto& [name, tensor] : tensors)
    entries.push_back({name + ".npy", {headers[name] = npy_header(tensor), tensor.bytes.view()}});
  write_zip(path, entries);
}

void write_npy(const Path& path, const Tensor& tensor) {
  const std::string header = npy_header(tensor);
  OutputFile file(path);
  file.write_at(0, header);
  file.write_at(std::ssize(header), tensor.bytes.view());
}

}  // namespace ingot

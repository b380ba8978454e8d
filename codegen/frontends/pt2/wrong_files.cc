#include "codegen/frontends/pt2/wrong_files.h"

#include <algorithm>

#include "codegen/support/error.h"

namespace ingot {
namespace {

constexpr const char* kExport = "torch.export.save(torch.export.export(model, args), path)";

[[noreturn]] void refuse_weights(const char* kind) {
  fail("this is {}, not an exported program; load it into its model in PyTorch, then use {}", kind, kExport);
}

[[noreturn]] void refuse_model(const char* kind) {
  fail("this is {}, not an exported program; go back to the PyTorch model, and use {}", kind, kExport);
}

}  // namespace

void refuse_file(std::string_view bytes) {
  require(!bytes.empty(), "the file is empty; write it with {}", kExport);
  require(!bytes.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer; get the model with `git lfs pull`");
  if (bytes.size() > 9 && bytes.substr(5, 4) == std::string_view("\0\0\0{", 4)) refuse_weights("a safetensors file");
  require(!bytes.starts_with("\x1f\x8b"), "this is a gzip file; unpack it with gunzip");
  if (bytes.starts_with('\x80')) refuse_weights("a pickle or an old torch.save checkpoint");
  if (bytes.starts_with("GGUF")) refuse_model("a GGUF file");
  fail("this is not a .pt2 archive; write one with {}", kExport);
}

void refuse_archive(const std::vector<std::string>& names) {
  const auto has = [&](std::string_view part) {
    return std::ranges::any_of(names, [&](const std::string& name) { return name.find(part) != std::string::npos; });
  };
  if (has("data/aotinductor/")) refuse_model("an AOTInductor package");
  require(!has("serialized_exported_program.json"), "this export is from before PyTorch 2.9; {}", kExportAgain);
  if (has("constants.pkl")) refuse_model("a TorchScript module");
  if (has("data.pkl")) refuse_weights("a torch.save checkpoint");
  fail("the archive has no models/model.json; write one with {}", kExport);
}

}  // namespace ingot

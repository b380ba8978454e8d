#include "codegen/driver/manifest.h"

#include "codegen/emit/bundle.h"
#include "codegen/support/error.h"

namespace ingot {

Json read_manifest(const Path& folder) {
  const Path file = folder / kManifestFile;
  require(std::filesystem::exists(file), "{} is not a bundle: it has no {}", folder.string(), kManifestFile);
  Json manifest = parse_json(Bytes::map(file).view(), file.string());
  require(manifest.is_object() && manifest.value("format_version", Json()).is_number_integer(), "{} is not Ingot's",
          file.string());
  const int version = manifest.at("format_version");
  require(version <= kBundleFormatVersion, "{} has format version {}, and this Ingot reads up to {}; upgrade it",
          file.string(), version, kBundleFormatVersion);
  return manifest;
}

}  // namespace ingot

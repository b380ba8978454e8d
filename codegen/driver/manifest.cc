#include "codegen/driver/manifest.h"

#include "codegen/emit/bundle.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

std::vector<Json> by_entry(const Json& manifest) {
  std::vector<Json> all = {manifest};
  all[0].emplace("entry", "forward");
  all[0].erase("other_entries");
  for (const Json& entry : manifest.value("other_entries", Json::array())) all.emplace_back(Json(all[0])).update(entry);
  return all;
}

Json read_manifest(const Path& folder, const std::optional<std::string>& entry) {
  const Path file = folder / kManifestFile;
  require(std::filesystem::exists(file), "{} is not a bundle: it has no {}", folder.string(), kManifestFile);
  Json manifest = parse_json(Bytes::map(file).view(), file.string());
  require(manifest.is_object() && manifest.value("format_version", Json()).is_number_integer(), "{} is not Ingot's",
          file.string());
  const int version = manifest.at("format_version");
  require(version <= kBundleFormatVersion, "{} has format version {}, and this Ingot reads up to {}; upgrade it",
          file.string(), version, kBundleFormatVersion);
  if (!entry) return manifest;
  const std::vector<Json> all = by_entry(manifest);
  const auto name_of = [](const Json& own) { return own.at("entry").get<std::string>(); };
  const auto found = std::ranges::find(all, *entry, name_of);
  require(found != all.end(), "{} has no entry '{}'; it has: {}", folder.string(), *entry, join(all, ", ", name_of));
  return *found;
}

}  // namespace ingot

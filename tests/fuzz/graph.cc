// Changed bytes are seldom JSON, let alone an export. So the input is a list of edits to the values in a real export.
// INGOT_FUZZ_EXPORTS names a folder of more exports to edit.
#include <cstring>
#include <set>

#include "codegen/frontends/pt2/import.h"
#include "codegen/support/json.h"
#include "codegen/support/process.h"
#include "codegen/support/zip.h"
#include "tests/fuzz/fuzz.h"

namespace ingot {
namespace {

using Files = std::map<std::string, std::string>;

Files files_of(const ZipArchive& zip) {
  Files files;
  for (const std::string& name : zip.names()) files[name] = zip.read(name).view();
  return files;
}

template <class T>
std::string record(const char* signature, size_t size, std::initializer_list<std::pair<size_t, T>> fields) {
  std::string bytes = signature;
  bytes.resize(size);
  for (const auto& [offset, value] : fields) std::memcpy(&bytes[offset], &value, sizeof value);
  return bytes;
}

// Stored, and without checksums.
std::string zip_of(const Files& files) {
  std::string body;
  std::string directory;
  for (const auto& [name, content] : files) {
    const size_t size = content.size();
    directory += record<uint32_t>("PK\1\2", 46, {{20, size}, {24, size}, {28, name.size()}, {42, body.size()}}) + name;
    body += record<uint16_t>("PK\3\4", 30, {{26, name.size()}}) + name + content;
  }
  return body + directory + record<uint32_t>("PK\5\6", 22, {{10, files.size()}, {16, body.size()}});
}

void collect(Json& value, std::vector<Json*>& places) {
  places.push_back(&value);
  if (!value.is_structured()) return;
  for (Json& child : value) collect(child, places);
}

struct Edit {
  uint16_t place;
  uint16_t kind;
  int16_t operand;
};

void make_edit(const Edit& edit, Json& documents) {
  std::vector<Json*> places;
  for (Json& document : documents) collect(document, places);
  Json& place = *places[edit.place % places.size()];
  const auto other = static_cast<uint16_t>(edit.operand) % places.size();
  const std::vector<Json> extremes = {INT64_MAX, INT64_MIN, int64_t{1} << 40, 0.5,           nullptr,
                                      true,      "",        Json::array(),    Json::object()};
  switch (edit.kind % 5) {
    case 0: place = edit.operand % 8; break;
    case 1: place = extremes[other % extremes.size()]; break;
    case 2: place = Json(*places[other]); break;
    case 3:
      if (place.is_structured() && !place.empty()) place.erase(std::next(place.begin(), other % place.size()));
      break;
    default:
      // The next value of the same type is often a name or operator that nearly fits.
      for (size_t i = other; i < places.size(); ++i) {
        if (places[i]->type() != place.type()) continue;
        place = Json(*places[i]);
        break;
      }
  }
}

struct Export {
  explicit Export(const Path& path) : files(files_of(ZipArchive(Bytes::map(path)))) {
    for (const auto& [name, content] : files) {
      if (name.ends_with(".json")) documents[name] = parse_json(content, name);
    }
  }

  Files files;
  Json documents;
};

std::vector<Export> read_exports() {
  std::set<Path> others;
  if (const auto folder = environment_variable("INGOT_FUZZ_EXPORTS")) {
    for (const Path& path : std::filesystem::recursive_directory_iterator(*folder)) {
      if (path.extension() == ".pt2") others.insert(path);
    }
  }
  std::vector<Export> exports = {Export("tests/compatibility/v1/frozen.pt2")};
  for (const Path& path : others) exports.emplace_back(path);
  return exports;
}

}  // namespace
}  // namespace ingot

void read_input(const std::string& input) {
  using namespace ingot;
  constexpr size_t kMostEdits = 6;
  static const std::vector<Export> exports = read_exports();
  // A byte left over after the edits chooses the export.
  const size_t choice = input.size() % sizeof(Edit) != 0 ? static_cast<uint8_t>(input.back()) : 0;
  auto [files, documents] = exports[choice % exports.size()];
  for (size_t i = 0; i < std::min(input.size() / sizeof(Edit), kMostEdits); ++i) {
    Edit edit{};
    std::memcpy(&edit, &input[i * sizeof edit], sizeof edit);
    make_edit(edit, documents);
  }
  for (const auto& [name, document] : documents.items()) files[name] = document.dump();
  verify(import_pt2(Bytes(zip_of(files))).graph);
}

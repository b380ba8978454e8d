#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/support/files.h"

namespace ingot {

struct ZipEntry {
  std::string name;
  std::vector<std::string_view> pieces;  // Its content is these, one after another.
};

// A zip64 archive with no compression.
void write_zip(const Path& path, const std::vector<ZipEntry>& entries);

}  // namespace ingot

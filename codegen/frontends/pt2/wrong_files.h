// Says what a file is, when it is not a .pt2 that Ingot can read, and what to do instead.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot {

inline constexpr const char* kExportAgain = "export again with PyTorch 2.9 or later";

// A file that is no zip archive.
[[noreturn]] void refuse_file(std::string_view bytes);
// A zip archive with these names in it, and no exported program.
[[noreturn]] void refuse_archive(const std::vector<std::string>& names);

}  // namespace ingot

// The marks that the reader and the writer of zip archives share.
#pragma once

#include <cstdint>

namespace ingot::zip {

inline constexpr uint32_t kLocalHeader = 0x04034b50;
inline constexpr uint32_t kDirectoryEntry = 0x02014b50;
inline constexpr uint32_t kZip64Locator = 0x07064b50;
inline constexpr uint32_t kInZip64Field = 0xffffffff;
inline constexpr uint16_t kZip64Extra = 1;
inline constexpr uint16_t kStored = 0;
inline constexpr uint16_t kDeflated = 8;

}  // namespace ingot::zip

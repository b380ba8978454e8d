// The tile interface of warp_tiles.h for CDNA's MFMA. The including file supplies the instruction.
#pragma once

#include "scalar_types.h"

namespace ingot_device {

struct WarpTile {
  static constexpr int kDepthBytes = 32;
  static constexpr int kValues = 4;
  static constexpr int kRun = 4;
  static constexpr int kRowsEach = 1;
  static constexpr int kRowPartners[] = {16, 32};

  struct alignas(8) Fragment {
    uint32_t words[2];
  };

  static INGOT_DEVICE int lane() { return static_cast<int>(threadIdx.x % 64); }
  static INGOT_DEVICE int own_row(int /*value*/) { return 0; }
  static INGOT_DEVICE int row(int /*own*/) { return lane() % 16; }
  static INGOT_DEVICE int column(int value) { return lane() / 16 * 4 + value; }

  template <class T, class Place>
  static INGOT_DEVICE Fragment load_left(Place at) {
    return *reinterpret_cast<const Fragment*>(at(row(0), lane() / 32) + lane() / 16 % 2 * 8);
  }
  template <class T, class Place>
  static INGOT_DEVICE Fragment load_right(Place at) {
    return load_left<T>(at);
  }
  template <class T, class Place>
  static INGOT_DEVICE Fragment load_right_transposed(Place at) {
    T values[kValues];
    INGOT_EACH (i, kValues) values[i] = reinterpret_cast<const T*>(at(column(i), row(0) / 8))[row(0) % 8];
    return bit_cast<Fragment>(values);
  }

  // The instruction leaves a lane part of a column. With its operands swapped that is part of a row.
  template <class T>
  static INGOT_DEVICE void multiply(float (&sums)[kValues], const Fragment& left, const Fragment& right) {
    mfma<T>(sums, right.words, left.words);
  }
};

// These copies pass through registers, so each has arrived once it has landed.
struct SharedCopies {
  struct alignas(16) Bytes {
    uint32_t words[4];
  };
  struct Copy {
    char* to;
    Bytes bytes;
    INGOT_DEVICE void land() const { *reinterpret_cast<Bytes*>(to) = bytes; }
  };

  INGOT_DEVICE Copy start(char* to, const void* from, bool wanted) const {
    Copy copy{to, {}};
    if (wanted) copy.bytes = *static_cast<const Bytes*>(from);
    return copy;
  }
  INGOT_DEVICE void commit() const {}
  template <int Pending>
  INGOT_DEVICE void wait() const {}
};

}  // namespace ingot_device

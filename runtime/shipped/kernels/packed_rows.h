// Packed numbers as the portable and the warp-level kernels read them. They are widened on their way out of registers.
#pragma once

#include "codes.h"
#include "tile.h"

namespace ingot_device {

// What becomes 16 bytes of Elements. For 4-bit codes, each word has a pair at `shift`.
template <class Element, Code kCode>
struct PackedChunk {
  static constexpr int kCount = 16 / sizeof(Element);
  static constexpr int kWords = kCodeBits<kCode> == 4 ? kCount / 2 : kCount / 4;

  Words<4 * kWords> codes = {};
  int shift = 0;
  float scale = 1, zero = 0;

  INGOT_DEVICE void write(char* to) const {
    float values[kCount];
    INGOT_EACH (i, kCount / 2) {
      const ValuePair pair =
          pair_of<kCode>(kCodeBits<kCode> == 4 ? codes.at[i % kWords] >> shift : codes.at[i / 2] >> i % 2 * 16);
      values[2 * i] = (pair.first - zero) * scale;
      values[2 * i + 1] = (pair.second - zero) * scale;
    }
    store(reinterpret_cast<Element*>(to), values);
  }
};

// `scale` and `zero` take (batch, row, group).
template <class Element, Code kCode, class Scale, class Zero>
struct PackedRows {
  using Packed = PackedChunk<Element, kCode>;

  const u8* bytes;
  int batches, rows, depth, group;
  Scale scale;
  Zero zero;

  INGOT_DEVICE const u8* start_of(int batch, int row) const {
    return bytes +
           ((batches > 1 ? i64{batch} * rows : 0) + row) * (kCodeBits<kCode> == 4 ? (depth + 31) / 32 * 16 : depth);
  }

  INGOT_DEVICE auto elements() const {
    return [self = *this](int batch, int row, int k) {
      const u8* start = self.start_of(batch, row);
      const uint32_t code = kCodeBits<kCode> == 4 ? start[nibble_of(k) / 2] >> nibble_of(k) % 2 * 4 & 15 : start[k];
      const auto offset = static_cast<float>(self.zero(batch, row, k / self.group));
      return round_as<Element>((value_of<kCode>(code) - offset) * self.scale(batch, row, k / self.group));
    };
  }

  // Past the ends it is zeros.
  INGOT_DEVICE Packed operator()(int batch, int row, int chunk) const {
    const int k = chunk * Packed::kCount;
    if (row >= rows || k >= depth) return {};
    const u8* start = start_of(batch, row) + (kCodeBits<kCode> == 4 ? nibble_of(k) / 8 * 4 : k);
    return {*reinterpret_cast<const decltype(Packed::codes)*>(start), k % 32 / 8 * 4,
            static_cast<float>(scale(batch, row, k / group)), static_cast<float>(zero(batch, row, k / group))};
  }
};

template <class Element, Code kCode, class Scale, class Zero>
INGOT_DEVICE PackedRows<Element, kCode, Scale, Zero> packed_rows(const void* bytes, int batches, int rows, int depth,
                                                                 int group, Scale scale, Zero zero) {
  return {static_cast<const u8*>(bytes), batches, rows, depth, group, scale, zero};
}

}  // namespace ingot_device

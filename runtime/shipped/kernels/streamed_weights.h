// The weights of streamed_gemm.h, in pieces of 16 outputs by 128 bytes: how a warp copies one, and multiplies by it.
// Codes go to the tensor cores less their zero, which is exact, and a group's scale multiplies its sums.
//
// Config supplies:
//   Element            f16 or bf16
//   kOutputs, kDepth
//   kRowElementBytes   2, or 1 where the rows are codes like the weights', whose scales the epilogue has
//   kBits              of a weight, and where that is under 16:
//   kCode, kGroup      the kind of code, and how many share a scale; scales and zeros lie by group and then by output
//   kHasZeros          or else all are kZero
#pragma once

#include <type_traits>

#include "codes.h"
#include "warp_tiles.h"

namespace ingot_device {

// Two codes, as pair_of takes them, less their zero.
template <class Element, Code kCode, class Zero>
INGOT_DEVICE uint32_t centred_pair(uint32_t codes, Zero zero, float scale = 1) {
#ifdef __CUDA_ARCH__
  if constexpr (kCode == Code::kU4 && kSame<Zero, u8>) return centred_nibbles<Element>(codes, zero);
#endif
  const ValuePair pair = pair_of<kCode>(codes);
  const auto offset = static_cast<float>(widen(zero));
  return round_pair<Element>((pair.first - offset) * scale, (pair.second - offset) * scale);
}

// Of codes that have no zero.
template <Code kCode>
INGOT_DEVICE uint32_t half_pair(uint32_t codes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  if constexpr (kCode == Code::kE4M3) return halves_of_e4m3(codes);
#endif
  return centred_pair<f16, kCode>(codes, 0.0F);
}

template <class Config, class Scale, class Zero>
struct StreamedWeights {
  static constexpr bool kIsPacked = Config::kBits < 16;
  static constexpr auto kCode = static_cast<Code>(Config::kCode);
  static constexpr bool kRowsAreCodes = Config::kRowElementBytes == 1;
  // A zero that is not a byte may be too large for f16 until it is scaled.
  static constexpr bool kScalesSums = kSame<Zero, u8>;
  // Every code fits f16, which is the cheaper to make.
  using Operand = std::conditional_t<kRowsAreCodes, f16, typename Config::Element>;

  static constexpr int kRowBytes = Config::kDepth * Config::kBits / 8;
  static constexpr int kPieces = (kRowBytes + 127) / 128;
  static constexpr int kPieceDepth = 128 * 8 / Config::kBits;
  static constexpr int kPieceElements = kIsPacked ? 128 : 64;  // As they are stored.
  static constexpr int kRowBytesOfPiece = kPieceDepth * Config::kRowElementBytes;
  // Between staged rows, so that they lie in different banks.
  static constexpr int kRowPadding = Config::kBits == 8 && Config::kRowElementBytes == 2 ? 32 : 16;
  static constexpr int kGroups = kPieceDepth > Config::kGroup ? kPieceDepth / Config::kGroup : 1;
  static constexpr int kScaleChunks = kIsPacked ? kGroups * sizeof(Scale) : 0;
  static constexpr int kFactorChunks = kScaleChunks + (Config::kHasZeros != 0 ? kGroups * sizeof(Zero) : 0);
  using Tile = SharedTile<16, 128, kWarpSize>;
  static constexpr int kFactorBytes = 16 * kFactorChunks;

  // A lane's share: for outputs lane / 4 and 8 further on, a word of each chunk and the factors of each group.
  struct Piece {
    uint32_t words[4][4];
    Scale scales[kGroups][2];
    Zero zeros[kGroups][2];
  };

  const void* bytes;
  const Scale* scales;
  const Zero* zeros;

  INGOT_DEVICE const char* row(int output) const { return static_cast<const char*>(bytes) + i64{output} * kRowBytes; }

  INGOT_DEVICE void copy_piece(SharedCopies& copies, char* to, int output, int piece) const {
    const int column = piece * 128 + lane() % 8 * 16;
    const bool is_inside = column < kRowBytes;
    const char* first = row(output + lane() / 8) + column;
    INGOT_EACH (i, 4) {
      const bool exists = is_inside && (Config::kOutputs % 16 == 0 || output + lane() / 8 + 4 * i < Config::kOutputs);
      copies.start(to + Tile::offset(lane() / 8 + 4 * i, lane() % 8), exists ? first + 4 * i * kRowBytes : bytes,
                   exists);
    }
  }

  INGOT_DEVICE void copy_factors(SharedCopies& copies, char* to, int output, int piece) const {
    INGOT_EACH (i, (kFactorChunks + kWarpSize - 1) / kWarpSize) {
      const int chunk = i * kWarpSize + lane();
      const bool is_scale = chunk < kScaleChunks;
      const auto own = static_cast<unsigned>(is_scale ? chunk : chunk - kScaleChunks);
      const unsigned size = is_scale ? sizeof(Scale) : sizeof(Zero);
      const unsigned later = is_scale ? own / sizeof(Scale) : own / sizeof(Zero);
      const unsigned first = static_cast<unsigned>(piece * kPieceDepth) / Config::kGroup;
      const bool exists = kRowBytes % 128 == 0 || first + later <= (Config::kDepth - 1) / Config::kGroup;
      const auto* all = is_scale ? reinterpret_cast<const char*>(scales) : reinterpret_cast<const char*>(zeros);
      const char* from = all + (own - later * size) * 16 + later * Config::kOutputs * size +
                         uint64_t{first * Config::kOutputs + output} * size;
      if (chunk < kFactorChunks) copies.start(to + chunk * 16, exists ? from : all, exists);
    }
  }

  static INGOT_DEVICE Piece read(const char* from, const char* factors) {
    Piece piece;
    INGOT_EACH (i, 4) load_matrices<false>(piece.words[i], from + Tile::offset(lane() % 16, 2 * i + lane() / 16));
    INGOT_EACH (i, kIsPacked ? 2 * kGroups : 0) {
      const int place = i * 8 + lane() / 4;
      piece.scales[i / 2][i % 2] = reinterpret_cast<const Scale*>(factors)[place];
      piece.zeros[i / 2][i % 2] = Config::kHasZeros != 0
                                      ? reinterpret_cast<const Zero*>(factors + 16 * kScaleChunks)[place]
                                      : convert<Zero>(int{Config::kZero});
    }
    return piece;
  }

  // `row_at` gives where a row's share of this piece starts.
  template <class RowAt>
  static INGOT_DEVICE void multiply(float (&sums)[4], const Piece& piece, RowAt row_at) {
    if constexpr (kIsPacked) {
      INGOT_EACH (group, kGroups) {
        float fresh[4] = {};
        INGOT_EACH (i, 8 / kGroups) multiply_chunk(fresh, piece, group, group * (8 / kGroups) + i, row_at);
        INGOT_EACH (i, 4) sums[i] += fresh[i] * (kScalesSums ? widen(piece.scales[group][i / 2]) : 1);
      }
    } else {
      INGOT_EACH (half, 2) {
        uint32_t rows[4];
        load_matrices<false>(rows, row_at(lane() % 8) + half * 64 + lane() / 8 * 16);
        INGOT_EACH (i, 2) mma_sync<Operand>(sums, piece.words[2 * half + i], rows[2 * i], rows[2 * i + 1]);
      }
    }
  }

 private:
  static INGOT_DEVICE int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }

  // With 8 bits a lane has four neighbours of the depth, and takes the same four of the rows.
  template <class RowAt>
  static INGOT_DEVICE void multiply_chunk(float (&sums)[4], const Piece& piece, int group, int chunk, RowAt row_at) {
    const uint32_t* codes = &piece.words[chunk / 2][chunk % 2 * 2];
    uint32_t rows[4];
    if constexpr (Config::kBits == 4) {
      load_matrices<false>(rows, row_at(lane() % 8) + chunk * 64 + lane() / 8 * 16);
    } else {
      constexpr int kSize = Config::kRowElementBytes;
      const auto own =
          *reinterpret_cast<const Words<4 * kSize>*>(row_at(lane() / 4) + (chunk * 16 + lane() % 4 * 4) * kSize);
      INGOT_EACH (i, 2) rows[i] = kSize == 2 ? own.at[i % kSize] : half_pair<kCode>(own.at[0] >> 16 * i);
    }
    INGOT_EACH (step, 8 / Config::kBits) {
      uint32_t weights[4];
      INGOT_EACH (i, 4) {
        const int shift = Config::kBits == 4 ? 8 * step + i / 2 * 4 : i / 2 * 16;
        const float scale = kScalesSums ? 1 : widen(piece.scales[group][i % 2]);
        weights[i] = kRowsAreCodes
                         ? half_pair<kCode>(codes[i % 2] >> shift)
                         : centred_pair<Operand, kCode>(codes[i % 2] >> shift, piece.zeros[group][i % 2], scale);
      }
      mma_sync<Operand>(sums, weights, rows[2 * step], rows[2 * step + 1]);
    }
  }
};

// How a warp's pieces reach its ring. `open` gets 8 bytes for each stage, and `wait` is for what SharedCopies lacks.
struct CopiedPieces {
  static INGOT_DEVICE char* memory() { return block_memory(); }
  template <int Stages>
  INGOT_DEVICE void open(char* /*room*/) {}
  template <class Weights>
  INGOT_DEVICE void copy(SharedCopies& copies, const Weights& weights, int /*slot*/, char* to, int output,
                         int piece) const {
    weights.copy_piece(copies, to, output, piece);
  }
  INGOT_DEVICE void wait(int /*slot*/, uint32_t /*lap*/) const {}
};

template <class Config, class Scale, class Zero>
INGOT_DEVICE StreamedWeights<Config, Scale, Zero> streamed_weights(const void* bytes, const Scale* scales,
                                                                   const Zero* zeros) {
  return {bytes, scales, zeros};
}

}  // namespace ingot_device

// One step of a language model, as the generator, the runtime and the kernels all see it.
#pragma once

#include <stdint.h>

namespace ingot_device::step {

constexpr int kPageTokens = 16;
constexpr int kMostTokens = 16384;
constexpr int kMostRows = 2048;
constexpr int kTileTokens = 128;
constexpr int kMostPartials = 1024;
constexpr int kMostAlternatives = 20;
constexpr int kAdapterBit = 32;

// The entry's inputs. Its one output is a Result for each row.
enum Input : int {
  kTokens,     // i64[T]. A negative one is ~r, and stands for what row r of the last step chose.
  kPositions,  // i64[T]. From kAdapterBit up is the number of the adapter, or 0.
  kRows,       // i64[R]: the tokens after which one is sampled.
  kSlots,      // i32[T]: where each token's key and value go, as page * kPageTokens + place, or -1 for padding.
  kPrevious,   // The last step's Results, with room for kMostRows.
  kTables,     // Words of 32 bits that start with a Header.
  kHasTiles,   // A flag on the host.
  // Then each layer's keys and its values, [pages, heads, kPageTokens, size]. The step writes these.
  kFirstCache
};

// Some structs in the tables. Every place there counts words from the tables' start.
struct List {
  int32_t start, count;
};

struct Header {
  List narrow;  // Queries, of a few tokens each.
  List tiles;   // Queries, of up to kTileTokens.
  List splits;
  List rows;
};

// Neighbouring tokens of one sequence, and a share of the keys that they see.
struct alignas(16) Queries {
  int32_t first_token, tokens;
  int32_t position;  // Of the first.
  int32_t pages;     // The place of the sequence's list.
  int32_t part, parts;
  int32_t partial;  // With several parts, the first token's row of partial results.
};

// A token whose result is merged from partial ones, `stride` rows apart. Padding has none, and gets zeros.
struct alignas(16) Split {
  int32_t token, partial, parts, stride;
};

// A token that is penalised, with its count in the answer.
struct Seen {
  static constexpr int32_t kBanned = -1;
  int32_t token, count;
};

struct Sampling {
  float repetition_penalty, frequency_penalty, presence_penalty;
  float temperature;
  int32_t top_k;
  float top_p, min_p;
  int32_t logprobs;
};

struct Row {
  uint64_t noise;  // Follows from the seed and the position alone.
  Sampling sampling;
  int32_t mask;     // The place of a bit for each token, or 0.
  int32_t pending;  // The row of the last step whose token counts as seen too, or -1.
  List seen;
};

struct Result {
  int32_t token;  // -1 if none could be chosen.
  float logprob;
  int32_t top_tokens[kMostAlternatives];
  float top_logprobs[kMostAlternatives];
};

constexpr int kResultWords = sizeof(Result) / 4;

}  // namespace ingot_device::step

// One layer of paged attention: its cache, how its work is shared out, and how a result is finished. All tiers use it.
//
// Config supplies:
//   Element
//   kCachedBytes           of a key or a value in the cache: Element's, or 1 for e4m3
//   kHeads, kKeyHeads
//   kKeySize, kValueSize   whole chunks of 16 bytes
//   kWindow                how many keys a query sees, itself among them, or 0 for all
//   kCapped                whether scores have a soft cap
#pragma once

#include "reduce.h"
#include "step_reader.h"

namespace ingot_device {

struct PageList {
  static constexpr int kTokens = step::kPageTokens;
  const i32* pages;

  INGOT_DEVICE int page_of(int key) const { return pages[static_cast<unsigned>(key) / kTokens]; }
};

// What a block does at a time: some rows of one key head, against some keys. A row is a token and a head of the group.
struct PagedUnit {
  step::Queries queries;
  PageList pages;
  int key_head;
  int first_row, end_row;
  int first_key, end_key;  // The first starts a page.
};

template <class Config, bool = Config::kCachedBytes == 1>
struct CacheOf {
  using Type = typename Config::Element;
};
template <class Config>
struct CacheOf<Config, true> {
  using Type = f8e4m3;
};
template <class Config>
using Cached = typename CacheOf<Config>::Type;

// The first of a head's keys or values in a page.
template <class Config, int Size, class T>
INGOT_DEVICE T* page_start(T* cache, int page, int key_head) {
  return cache + (i64{page} * Config::kKeyHeads + key_head) * (step::kPageTokens * Size);
}

// A part's result for one token and head: its values, and then the log2 of its sum of exponentials.
template <class Config>
constexpr int kPartialFloats = Config::kValueSize + 4;

template <class Config, class Sink>
struct PagedLayer {
  using Element = typename Config::Element;
  static constexpr int kGroup = Config::kHeads / Config::kKeyHeads;

  StepReader tables;
  const Cached<Config>* keys;
  const Cached<Config>* values;
  float scale, cap;
  Sink sink;  // (head) gives a logit that only the denominator has.

  static INGOT_DEVICE int first_key_of(int position) {
    return Config::kWindow > 0 ? max_of(position + 1 - Config::kWindow, 0) : 0;
  }
  static INGOT_DEVICE int token_of(const PagedUnit& unit, int row) { return unit.queries.first_token + row / kGroup; }
  static INGOT_DEVICE int head_of(const PagedUnit& unit, int row) { return unit.key_head * kGroup + row % kGroup; }
  static INGOT_DEVICE int position_of(const PagedUnit& unit, int row) { return unit.queries.position + row / kGroup; }
  static INGOT_DEVICE bool sees(const PagedUnit& unit, int row, int key) {
    const int position = position_of(unit, row);
    return key < min_of(position + 1, unit.end_key) && key >= first_key_of(position);
  }

  INGOT_DEVICE const Cached<Config>* key_at(const PagedUnit& unit, int key) const {
    return place_of<Config::kKeySize>(keys, unit, key);
  }
  INGOT_DEVICE const Cached<Config>* value_at(const PagedUnit& unit, int key) const {
    return place_of<Config::kValueSize>(values, unit, key);
  }
  template <int Size>
  static INGOT_DEVICE const Cached<Config>* place_of(const Cached<Config>* cache, const PagedUnit& unit, int key) {
    return page_start<Config, Size>(cache, unit.pages.page_of(key), unit.key_head) + key % step::kPageTokens * Size;
  }

  // Of a score that has been scaled.
  INGOT_DEVICE float capped(float score) const {
    if constexpr (Config::kCapped == 0) return score;
    return cap * (kIsHalf<Element> ? quick::tanh(score * (1 / cap)) : op::tanh(score / cap));
  }
  // `peak` is the log2 that the row's exponentials are relative to.
  INGOT_DEVICE float sink_share(int head, float peak) const { return quick_exp2(sink(head) * quick::kLog2E - peak); }

  // Each of the list's items has up to Tokens tokens, and a unit up to Rows rows.
  template <int Tokens, int Rows, class Visit>
  INGOT_DEVICE void for_each_unit(step::List list, Visit visit) const {
    constexpr unsigned kUnits = Config::kKeyHeads * ((Tokens * kGroup + Rows - 1) / Rows);
    for (unsigned index = blockIdx.x; index < list.count * kUnits; index += gridDim.x) {
      const step::Queries queries = tables.at<step::Queries>(list.start)[index / kUnits];
      const auto first_row = static_cast<int>(index % kUnits / Config::kKeyHeads) * Rows;
      const int end_row = min_of(first_row + Rows, queries.tokens * kGroup);
      if (first_row >= end_row) continue;
      const int end = queries.position + (end_row - 1) / kGroup + 1;
      const int first_page = first_key_of(queries.position + first_row / kGroup) / step::kPageTokens;
      const int pages = (end - 1) / step::kPageTokens + 1 - first_page;
      const auto start_of = [&](int part) { return (first_page + pages * part / queries.parts) * step::kPageTokens; };
      visit(PagedUnit{queries, PageList{tables.words + queries.pages}, static_cast<int>(index % Config::kKeyHeads),
                      first_row, end_row, start_of(queries.part), min_of(start_of(queries.part + 1), end)});
    }
  }

  // Calls write(place, scale) with where the row's sums of values go, and what to multiply them by.
  // Of the threads that share the row, one leads.
  template <class Write>
  INGOT_DEVICE void finish_row(const PagedUnit& unit, int row, bool leads, float peak, float sum, Element* out,
                               float* partials, Write write) const {
    const int head = head_of(unit, row);
    if (unit.queries.parts == 1) {
      return write(out + (i64{token_of(unit, row)} * Config::kHeads + head) * Config::kValueSize,
                   1 / (sum + sink_share(head, peak)));
    }
    float* partial =
        partials + ((unit.queries.partial + row / kGroup) * Config::kHeads + head) * kPartialFloats<Config>;
    write(partial, sum == 0 ? 0 : 1 / sum);
    if (leads) partial[Config::kValueSize] = sum == 0 ? -INFINITY : peak + op::log2(sum);
  }
};

template <class Config, class Sink>
INGOT_DEVICE PagedLayer<Config, Sink> paged_layer(const i32* tables, const Cached<Config>* keys,
                                                  const Cached<Config>* values, float scale, float cap, Sink sink) {
  return {{tables}, keys, values, scale, cap, sink};
}

}  // namespace ingot_device

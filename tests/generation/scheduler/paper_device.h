// A device on paper. A slot of its cache holds a digest of all the tokens up to it, so a page that is lost, shared
// wrongly or overwritten changes what is read, and what is sampled.
#pragma once

#include <doctest/doctest.h>

#include <cstring>
#include <map>
#include <vector>

#include "step_tables.h"

namespace ingot_runtime {

// Few tokens, so that prompts share pages and drafts are often right.
constexpr int kVocabulary = 5;

inline uint64_t digest_after(uint64_t before, int token) {
  return (before ^ before >> 29) * 0x9e3779b97f4a7c15 + token + 1;
}
inline int token_after(uint64_t digest, int last) {
  return (digest >> 40) % 4 != 0 ? (last + 1) % 3 : static_cast<int>((digest >> 50) % kVocabulary);
}

class PaperDevice {
 public:
  explicit PaperDevice(int pages) : cache_(static_cast<size_t>(pages) * step::kPageTokens) {}

  std::vector<step::Result> run(const StepTables& tables) {
    tables_ = &tables;
    const auto header = read<step::Header>(step::kTables, 0);
    std::vector<step::Queries> all = list<step::Queries>(header.narrow);
    CHECK(tables.has_tiles == (header.tiles.count > 0));
    for (const step::Queries& tile : list<step::Queries>(header.tiles)) all.push_back(tile);
    std::ranges::sort(all, {}, &step::Queries::first_token);
    check_coverage(all, list<step::Split>(header.splits));
    for (const step::Queries& queries : all) append(queries);
    for (const step::Queries& queries : all) check_chain(queries);

    std::vector<step::Result> results(static_cast<size_t>(header.rows.count));
    for (size_t row = 0; row < results.size(); ++row) {
      const Slot& last = cache_.at(read<int32_t>(step::kSlots, read<int64_t>(step::kRows, row)));
      results[row].token = token_after(last.digest, last.token);
    }
    return previous_ = results;
  }

 private:
  struct Slot {
    uint64_t digest = 0;
    int token = -1;
  };

  template <class T>
  T read(step::Input input, size_t position, size_t skipped_words = 0) const {
    const size_t word = tables_->layout.start_of(input) + skipped_words + position * sizeof(T) / 4;
    if (word + sizeof(T) / 4 > tables_->words.size()) FAIL("a read passes the end of the tables");
    T value;
    std::memcpy(&value, &tables_->words[word], sizeof value);
    return value;
  }

  template <class T>
  std::vector<T> list(step::List place) const {
    std::vector<T> items;
    for (int i = 0; i < place.count; ++i) items.push_back(read<T>(step::kTables, i, place.start));
    return items;
  }

  int slot_of(const step::Queries& queries, int position) const {
    return read<int32_t>(step::kTables, position / step::kPageTokens, queries.pages) * step::kPageTokens +
           position % step::kPageTokens;
  }

  // Each token's result is written once: directly, or merged from rows of partial results that are its own.
  void check_coverage(const std::vector<step::Queries>& all, const std::vector<step::Split>& splits) const {
    std::vector<int> writes(static_cast<size_t>(tables_->layout.tokens));
    std::map<int, int> owners;
    for (const step::Queries& queries : all) {
      for (int i = 0; i < queries.tokens; ++i) {
        writes.at(queries.first_token + i) += queries.parts == 1 ? 1 : 0;
        if (queries.parts > 1) REQUIRE(owners.emplace(queries.partial + i, queries.first_token + i).second);
      }
    }
    REQUIRE(owners.lower_bound(step::kMostPartials) == owners.end());
    for (const step::Split& split : splits) {
      ++writes.at(split.token);
      for (int part = 0; part < split.parts; ++part)
        REQUIRE(owners.extract(split.partial + part * split.stride).mapped() == split.token);
    }
    REQUIRE(owners.empty());
    REQUIRE(std::ranges::count(writes, 1) == tables_->layout.tokens);
  }

  void append(const step::Queries& queries) {
    for (int i = 0; i < queries.tokens; ++i) {
      const int position = queries.position + i;
      const auto given = static_cast<int>(read<int64_t>(step::kTokens, queries.first_token + i));
      const int token = given < 0 ? previous_.at(~given).token : given;
      if (read<int64_t>(step::kPositions, queries.first_token + i) != position ||
          read<int32_t>(step::kSlots, queries.first_token + i) != slot_of(queries, position))
        FAIL("a token's position or slot is not its sequence's");
      const uint64_t before = position == 0 ? 0 : cache_.at(slot_of(queries, position - 1)).digest;
      cache_.at(slot_of(queries, position)) = {digest_after(before, token), token};
    }
  }

  void check_chain(const step::Queries& queries) const {
    uint64_t digest = 0;
    for (int position = 0; position < queries.position + queries.tokens; ++position) {
      const Slot& slot = cache_.at(slot_of(queries, position));
      digest = digest_after(digest, slot.token);
      if (slot.digest != digest) FAIL("a sequence reads a page that is not its own");
    }
  }

  std::vector<Slot> cache_;
  std::vector<step::Result> previous_;
  const StepTables* tables_ = nullptr;
};

}  // namespace ingot_runtime

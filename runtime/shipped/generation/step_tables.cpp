#include "step_tables.h"

#include <algorithm>

namespace ingot_runtime {
namespace {

int round_up_to(int count, int multiple) { return (count + multiple - 1) / multiple * multiple; }

int padded_count(int count) {
  if (count <= 2) return std::max(count, 1);
  if (count <= 8) return round_up_to(count, 4);
  return round_up_to(count, count <= 128 ? 16 : (count <= 512 ? 64 : 128));
}

uint64_t scrambled(uint64_t word) {
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
  word = (word ^ word >> 27) * 0x94d049bb133111eb;
  return word ^ word >> 31;
}

class Tabulator {
 public:
  Tabulator(const Generation& model, StepLayout layout)
      : model_(model), layout_(layout), words_(layout.start_of(step::kTables) + sizeof(step::Header) / 4) {}

  void add(const Chunk& chunk) {
    const auto count = static_cast<int>(chunk.tokens.size());
    const std::vector<int32_t>& pages = chunk.sequence->pages;
    for (int i = 0; i < count; ++i) {
      const int position = chunk.position + i;
      set_wide(step::kTokens, tokens_ + i, chunk.tokens[i]);
      set_wide(step::kPositions, tokens_ + i, position | int64_t{chunk.sequence->request.adapter} << step::kAdapterBit);
      slot(tokens_ + i) = pages[position / step::kPageTokens] * step::kPageTokens + position % step::kPageTokens;
    }
    add_queries(chunk, append(pages).start);
    for (int i = count - chunk.rows; i < count; ++i) {
      set_wide(step::kRows, static_cast<int>(rows_.size()), tokens_ + i);
      rows_.push_back(row_after(chunk, i));
    }
    tokens_ += count;
  }

  StepTables finish() {
    for (int token = tokens_; token < layout_.tokens; ++token) {
      slot(token) = -1;
      splits_.push_back({token, 0, 0, 0});
    }
    split_keys();
    // Blocks take these in turn, and the longest should not come last.
    for (std::vector<step::Queries>* list : {&narrow_, &tiles_}) {
      std::stable_sort(list->begin(), list->end(),
                       [&](const auto& a, const auto& b) { return keys_of(a) / a.parts > keys_of(b) / b.parts; });
    }
    const step::Header header{append(narrow_), append(tiles_), append(splits_), append(rows_)};
    std::memcpy(&words_[layout_.start_of(step::kTables)], &header, sizeof header);
    return {layout_, !tiles_.empty(), header.rows.count, std::move(words_)};
  }

 private:
  void set_wide(step::Input input, int position, int64_t value) {
    std::memcpy(&words_[layout_.start_of(input) + size_t{2} * position], &value, sizeof value);
  }
  int32_t& slot(int token) { return words_[layout_.start_of(step::kSlots) + token]; }

  template <class Item>
  step::List append(const std::vector<Item>& items) {
    const size_t start = (words_.size() + 3) / 4 * 4;
    words_.resize(start + items.size() * sizeof(Item) / 4);
    if (!items.empty()) std::memcpy(&words_[start], items.data(), items.size() * sizeof(Item));
    return {static_cast<int32_t>(start - layout_.start_of(step::kTables)), static_cast<int32_t>(items.size())};
  }

  int keys_of(const step::Queries& queries) const {
    return queries.tokens + (model_.window > 0 ? std::min(queries.position, model_.window) : queries.position);
  }

  void add_queries(const Chunk& chunk, int pages) {
    constexpr int kMostNarrowTokens = 17;
    const auto count = static_cast<int>(chunk.tokens.size());
    const bool is_narrow = count <= kMostNarrowTokens;
    const int each = is_narrow ? model_.narrow_tokens : step::kTileTokens;
    for (int first = 0; first < count; first += each) {
      (is_narrow ? narrow_ : tiles_)
          .push_back({tokens_ + first, std::min(each, count - first), chunk.position + first, pages, 0, 1, 0});
    }
  }

  // Shares out the keys of long sequences until the device is full.
  void split_keys() {
    constexpr int64_t kFewestKeys = 2 * int64_t{step::kPageTokens};
    constexpr int64_t kMostParts = 64;
    int64_t all_keys = 0;
    for (const step::Queries& queries : narrow_) all_keys += keys_of(queries);
    const int64_t share = std::max(all_keys / model_.narrow_items + 1, kFewestKeys);
    int partials = 0;
    for (size_t i = 0, count = narrow_.size(); i < count; ++i) {
      step::Queries queries = narrow_[i];
      const int64_t room = (step::kMostPartials - partials) / queries.tokens;
      queries.parts = static_cast<int>(std::min({keys_of(queries) / share, kMostParts, room}));
      if (queries.parts < 2) continue;
      for (int token = 0; token < queries.tokens; ++token)
        splits_.push_back({queries.first_token + token, partials + token, queries.parts, queries.tokens});
      for (queries.part = 0; queries.part < queries.parts; ++queries.part, partials += queries.tokens) {
        queries.partial = partials;
        (queries.part == 0 ? narrow_[i] : narrow_.emplace_back()) = queries;
      }
    }
  }

  step::Row row_after(const Chunk& chunk, int token) {
    const Sequence& sequence = *chunk.sequence;
    const Request& request = sequence.request;
    const int position = chunk.position + token + 1;
    const bool may_stop = position - sequence.prompt_length >= request.min_new_tokens;
    const auto is_banned = [&](int32_t id) {
      return !may_stop && std::binary_search(request.stop_tokens.begin(), request.stop_tokens.end(), id);
    };
    std::vector<step::Seen> seen;
    for (const auto& [id, count] : sequence.counts) {
      if (!is_banned(id)) seen.push_back({id, count});
    }
    for (const int32_t id : request.stop_tokens) {
      if (!may_stop) seen.push_back({id, step::Seen::kBanned});
    }
    return {scrambled(scrambled(request.seed) + static_cast<uint64_t>(position)), request.sampling,
            request.allowed.empty() ? 0 : append(request.allowed).start,
            request.has_penalties() && chunk.tokens[token] < 0 ? ~chunk.tokens[token] : -1, append(seen)};
  }

  const Generation& model_;
  StepLayout layout_;
  std::vector<int32_t> words_;
  int tokens_ = 0;
  std::vector<step::Queries> narrow_;
  std::vector<step::Queries> tiles_;
  std::vector<step::Split> splits_;
  std::vector<step::Row> rows_;
};

}  // namespace

StepLayout StepLayout::covering(int tokens, int rows) { return {padded_count(tokens), padded_count(rows)}; }

size_t StepLayout::start_of(step::Input input) const {
  const int words[] = {2 * tokens, 2 * tokens, 2 * rows, tokens};
  size_t start = 0;
  for (int before = 0; before < std::min(input, step::kPrevious); ++before) start += round_up_to(words[before], 64);
  return start;
}

StepTables tabulate(const Step& step, const Generation& model) {
  int tokens = 0;
  for (const Chunk& chunk : step) tokens += static_cast<int>(chunk.tokens.size());
  Tabulator tabulator(model, StepLayout::covering(tokens, step.back().first_row + step.back().rows));
  for (const Chunk& chunk : step) tabulator.add(chunk);
  return tabulator.finish();
}

}  // namespace ingot_runtime

#include "scheduler.h"

#include <algorithm>

#include "drafts.h"

namespace ingot_runtime {
namespace {

int pages_for(int tokens) { return (tokens + step::kPageTokens - 1) / step::kPageTokens; }

int missing_pages(const Sequence& sequence, int length) {
  return std::max(pages_for(length) - static_cast<int>(sequence.pages.size()), 0);
}

// A pool that is filled with prompts soon has to throw some of them out, so each keeps room for part of its answer.
int expected_pages(const Sequence& sequence) {
  constexpr int kMostExpectedTokens = 512;
  return missing_pages(sequence, sequence.length() + std::min(sequence.remaining() / 2, kMostExpectedTokens));
}

template <class Sequences>
void remove_from(Sequences& sequences, uint64_t id) {
  const auto found =
      std::partition_point(sequences.begin(), sequences.end(), [&](const auto& one) { return one->id < id; });
  if (found != sequences.end() && (*found)->id == id) sequences.erase(found);
}

}  // namespace

uint64_t Scheduler::add(Request request) {
  if (request.max_new_tokens == 0) return wanting_nothing_.emplace_back(++last_id_);
  const auto held = std::make_shared<Sequence>();
  held->id = ++last_id_;
  held->request = std::move(request);
  held->prompt_length = held->seen_length();
  held->prefix = PagePool::start_of(held->request.adapter);
  if (held->request.sampling.repetition_penalty != 1) {
    for (const int32_t token : held->request.tokens) held->counts.emplace(token, 0);
  }
  waiting_.push_back(held);
  live_.emplace(held->id, held);
  return held->id;
}

void Scheduler::cancel(uint64_t id) {
  wanting_nothing_.erase(std::remove(wanting_nothing_.begin(), wanting_nothing_.end(), id), wanting_nothing_.end());
  if (const auto found = live_.find(id); found != live_.end()) end(*found->second);
}

void Scheduler::allow(uint64_t id, std::vector<uint32_t> mask) {
  const auto found = live_.find(id);
  if (found == live_.end()) return;
  std::vector<uint32_t>& allowed = found->second->request.allowed;
  if (allowed.empty()) reject("request ", id, " was added without a mask, so its next token may already be chosen");
  allowed = std::move(mask);
}

// A step under way may still use these pages, but whichever takes them comes after it.
void Scheduler::release_pages(Sequence& sequence) {
  // The end goes first, so that the start, which more requests share, stays cached for longer.
  for (; !sequence.pages.empty(); sequence.pages.pop_back()) pool_.release(sequence.pages.back());
  sequence.computed = sequence.remembered_pages = 0;
  sequence.prefix = PagePool::start_of(sequence.request.adapter);
}

void Scheduler::end(Sequence& sequence) {
  const uint64_t id = sequence.id;
  release_pages(sequence);
  sequence.is_over = true;
  remove_from(running_, id);
  remove_from(waiting_, id);
  live_.erase(id);
}

// The newest give up their pages, so the oldest always gets on. It is false if this one had to.
bool Scheduler::make_room(const Sequence& sequence, int length) {
  while (missing_pages(sequence, length) > pool_.free_pages()) {
    waiting_.push_front(running_.back());
    running_.pop_back();
    release_pages(*waiting_.front());
    ++totals_.preemptions;
    if (waiting_.front().get() == &sequence) return false;
  }
  return true;
}

bool Scheduler::admit(Sequence& sequence, int reserved_pages) {
  // The last token is always computed, for its logits.
  const int reusable = limits_.shares_prefixes ? (sequence.length() - 1) / step::kPageTokens : 0;
  for (; sequence.remembered_pages < reusable; ++sequence.remembered_pages) {
    const auto found = pool_.share(sequence.prefix, &sequence.request.tokens[sequence.computed]);
    if (!found) break;
    sequence.pages.push_back(found->page);
    sequence.prefix = found->prefix;
    sequence.computed += step::kPageTokens;
  }
  const bool fits = running_.empty() || reserved_pages + expected_pages(sequence) <= pool_.free_pages();
  if (!fits) release_pages(sequence);
  totals_.reused_tokens += sequence.computed;
  return fits;
}

// A step writes all its keys before it reads any, so even a later chunk of the same step may share these pages.
void Scheduler::remember_pages(Sequence& sequence) {
  const int full =
      limits_.shares_prefixes ? std::min(sequence.computed, sequence.seen_length()) / step::kPageTokens : 0;
  for (int& page = sequence.remembered_pages; page < full; ++page) {
    const int32_t* tokens = &sequence.request.tokens[static_cast<size_t>(page) * step::kPageTokens];
    sequence.prefix = pool_.remember(sequence.pages[page], sequence.prefix, tokens);
  }
}

// Each draft's row would need the penalties and the mask that follow from the drafts before it.
std::vector<int32_t> Scheduler::drafts_for(const Sequence& sequence, int most) const {
  const Request& request = sequence.request;
  if (request.draft_tokens == 0 || request.has_penalties() || !request.allowed.empty() || !sequence.may_stop())
    return {};
  const int64_t pages = static_cast<int64_t>(sequence.pages.size()) + pool_.free_pages();
  const int64_t fitting = pages * step::kPageTokens - sequence.length();
  return look_up_drafts(
      request.tokens,
      static_cast<int>(std::min<int64_t>({most, request.draft_tokens, sequence.remaining() - 1, fitting})));
}

void Scheduler::add_chunk(const Held& held, Step& step, Room& room) {
  Sequence& sequence = *held;
  const int end = std::min(sequence.length(), sequence.computed + room.tokens);
  if (!make_room(sequence, end)) return;
  Chunk chunk{held, sequence.computed, {}, room.next_row, 0};
  for (int at = sequence.computed; at < end; ++at)
    chunk.tokens.push_back(at < sequence.seen_length() ? sequence.request.tokens[at] : ~sequence.last_row);
  if (end == sequence.length()) {
    const std::vector<int32_t> drafts =
        drafts_for(sequence, std::min(room.drafts, room.tokens - (end - chunk.position)));
    chunk.tokens.insert(chunk.tokens.end(), drafts.begin(), drafts.end());
    chunk.rows = 1 + static_cast<int>(drafts.size());
    room.drafts -= chunk.rows - 1;
    totals_.drafted_tokens += chunk.rows - 1;
    sequence.last_row = chunk.first_row;
    ++sequence.unseen;
  }
  sequence.computed += static_cast<int>(chunk.tokens.size());
  while (missing_pages(sequence, sequence.computed) > 0) sequence.pages.push_back(pool_.take());
  remember_pages(sequence);
  room.tokens -= static_cast<int>(chunk.tokens.size());
  room.next_row += chunk.rows;
  step.push_back(std::move(chunk));
}

void Scheduler::admit_waiting(Step& step, Room& room) {
  int reserved_pages = 0;
  for (const Held& held : running_) reserved_pages += expected_pages(*held);
  while (!waiting_.empty() && room.tokens > 0 && room.next_row < step::kMostRows &&
         running_.size() < static_cast<size_t>(limits_.most_running)) {
    const Held held = waiting_.front();
    if (held->remaining() == 0 || !admit(*held, reserved_pages)) return;
    running_.push_back(held);
    waiting_.pop_front();
    room.drafts = std::min(room.drafts, step::kMostRows - room.next_row - 1);
    add_chunk(held, step, room);
    reserved_pages += expected_pages(*held);
  }
}

Step Scheduler::plan() {
  Step step;
  // Drafts take only what is left once every running request has a token.
  Room room{limits_.step_tokens, std::min(limits_.step_tokens, step::kMostRows) - static_cast<int>(running_.size())};
  // NOLINTNEXTLINE(modernize-loop-convert): making room shortens the list.
  for (size_t i = 0; i < running_.size() && room.tokens > 0; ++i) {
    if (running_[i]->remaining() > 0) add_chunk(Held(running_[i]), step, room);
  }
  if (!waiting_.empty()) admit_waiting(step, room);
  totals_.steps += step.empty() ? 0 : 1;
  return step;
}

bool Scheduler::can_look_past(const Step& step) {
  return std::none_of(step.begin(), step.end(),
                      [](const Chunk& chunk) { return chunk.rows > 0 && chunk.sequence->needs_last_token(); });
}

void Scheduler::accept(Sequence& sequence, const step::Result& result, std::vector<IngotToken>& tokens) {
  Request& request = sequence.request;
  IngotToken token{sequence.id, result.token, INGOT_FINISH_ERROR, 0, 0, result.top_tokens, result.top_logprobs};
  if (result.token >= 0) {
    request.tokens.push_back(result.token);
    if (request.has_penalties()) ++sequence.counts[result.token];
    const bool stops = std::binary_search(request.stop_tokens.begin(), request.stop_tokens.end(), result.token);
    const bool is_last = sequence.seen_length() == sequence.prompt_length + request.max_new_tokens;
    token.finish = stops ? INGOT_FINISH_STOP : (is_last ? INGOT_FINISH_LENGTH : INGOT_FINISH_NONE);
    token.logprob = request.sampling.logprobs >= 0 ? result.logprob : 0;
    token.top_count = std::max(request.sampling.logprobs, 0);
  }
  tokens.push_back(token);
  if (token.finish != INGOT_FINISH_NONE) end(sequence);
}

void Scheduler::complete(const Step& step, const step::Result* results, std::vector<IngotToken>& tokens) {
  for (const uint64_t id : wanting_nothing_) tokens.push_back({id, -1, INGOT_FINISH_LENGTH, 0, 0, nullptr, nullptr});
  wanting_nothing_.clear();
  for (const Chunk& chunk : step) {
    Sequence& sequence = *chunk.sequence;
    if (chunk.rows == 0 || sequence.is_over) continue;
    --sequence.unseen;
    const step::Result* result = results + chunk.first_row;
    accept(sequence, *result, tokens);
    // The sample after a draft counts only if the draft is what was sampled anyway, so the distribution is unchanged.
    for (auto draft = chunk.tokens.end() - (chunk.rows - 1);
         draft != chunk.tokens.end() && !sequence.is_over && *draft == result->token; ++draft) {
      accept(sequence, *++result, tokens);
      ++totals_.accepted_drafts;
    }
    if (chunk.rows > 1) sequence.computed = std::min(sequence.computed, sequence.length() - 1);
  }
}

IngotGeneratorStats Scheduler::stats() const {
  IngotGeneratorStats now = totals_;
  now.size = sizeof now;
  now.pages = pool_.size();
  now.free_pages = pool_.free_pages();
  now.running = static_cast<int64_t>(running_.size());
  now.waiting = static_cast<int64_t>(waiting_.size() + wanting_nothing_.size());
  return now;
}

}  // namespace ingot_runtime

// Decides which tokens each step computes, and in which pages. It knows of no device.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "request.h"

namespace ingot_runtime {

struct Sequence {
  uint64_t id = 0;
  Request request;  // Its tokens grow with the answer.
  int prompt_length = 0;
  int computed = 0;  // Tokens whose keys the planned steps leave in `pages`.
  int unseen = 0;    // Tokens that planned steps sample, and that have not come back.
  int last_row = 0;  // The latest of those, in its step.
  std::vector<int32_t> pages;
  int remembered_pages = 0;
  PagePool::Prefix prefix = 0;        // Of those.
  std::map<int32_t, int32_t> counts;  // For penalties: each token that it has, and how often in the answer.
  bool is_over = false;

  int seen_length() const { return static_cast<int>(request.tokens.size()); }
  int length() const { return seen_length() + unseen; }
  int remaining() const { return prompt_length + request.max_new_tokens - length(); }
  bool may_stop() const { return length() - prompt_length >= request.min_new_tokens; }
  // Whether its next step depends on a token that only the host can act on.
  bool needs_last_token() const { return !request.allowed.empty() || request.draft_tokens > 0; }
};

// One sequence's share of a step.
struct Chunk {
  std::shared_ptr<Sequence> sequence;
  int position;
  std::vector<int32_t> tokens;  // As step::kTokens has them. Drafts come last.
  int first_row;
  int rows;  // A token is sampled after each of the last so many.
};

using Step = std::vector<Chunk>;

struct SchedulerLimits {
  int pages;
  int step_tokens;
  int most_running;
  bool shares_prefixes;
};

// Steps are completed in the order of their planning, and one may be planned while one other is under way.
class Scheduler {
 public:
  explicit Scheduler(SchedulerLimits limits) : limits_(limits), pool_(limits.pages) {}

  uint64_t add(Request request);
  void cancel(uint64_t id);
  void allow(uint64_t id, std::vector<uint32_t> mask);

  Step plan();
  // Whether the next step can be planned before this one is completed.
  static bool can_look_past(const Step& step);
  // The tokens point into `results`, which has one for each of the step's rows.
  void complete(const Step& step, const step::Result* results, std::vector<IngotToken>& tokens);

  IngotGeneratorStats stats() const;

 private:
  using Held = std::shared_ptr<Sequence>;

  // What a step still has room for.
  struct Room {
    int tokens;
    int drafts;
    int next_row = 0;
  };

  bool make_room(const Sequence& sequence, int length);
  bool admit(Sequence& sequence, int reserved_pages);
  void admit_waiting(Step& step, Room& room);
  void add_chunk(const Held& held, Step& step, Room& room);
  std::vector<int32_t> drafts_for(const Sequence& sequence, int most) const;
  void remember_pages(Sequence& sequence);
  void release_pages(Sequence& sequence);
  void accept(Sequence& sequence, const step::Result& result, std::vector<IngotToken>& tokens);
  void end(Sequence& sequence);

  SchedulerLimits limits_;
  PagePool pool_;
  std::map<uint64_t, Held> live_;
  // Both are in order of arrival, and all that run came before all that wait.
  std::vector<Held> running_;
  std::deque<Held> waiting_;
  std::vector<uint64_t> wanting_nothing_;
  uint64_t last_id_ = 0;
  IngotGeneratorStats totals_{};
};

}  // namespace ingot_runtime

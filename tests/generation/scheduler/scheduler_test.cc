// Seeded traffic through the scheduler and its tables, against each request generated alone.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <random>

#include "drafts.h"
#include "tests/generation/scheduler/paper_device.h"

namespace ingot_runtime {
namespace {

using Tokens = std::vector<int32_t>;

Tokens answer_alone(const Request& request) {
  uint64_t digest = 0;
  for (const int32_t token : request.tokens) digest = digest_after(digest, token);
  Tokens answer;
  for (int last = request.tokens.back(); std::ssize(answer) < request.max_new_tokens;) {
    answer.push_back(last = token_after(digest, last));
    digest = digest_after(digest, last);
    if (std::ranges::count(request.stop_tokens, last) > 0) break;
  }
  return answer;
}

class Traffic {
 public:
  Traffic(unsigned seed, SchedulerLimits limits, bool drafts)
      : random_(seed), limits_(limits), drafts_(drafts), scheduler_(limits), device_(limits.pages) {
    model_.narrow_tokens = between(1, 4);
    model_.narrow_items = between(1, 2000);
    for (Tokens& start : starts_) start = any_tokens(limits.pages * step::kPageTokens);
  }

  int between(int low, int high) { return std::uniform_int_distribution(low, high)(random_); }

  void add() {
    const int room = std::min(limits_.pages * step::kPageTokens + 1, 200);
    const int prompt = between(1, room - 1);
    const Tokens& start = starts_.at(between(0, 2));
    Request request;
    request.tokens = any_tokens(prompt);
    std::copy_n(start.begin(), between(0, 1) == 0 ? prompt : between(0, prompt), request.tokens.begin());
    request.max_new_tokens = between(0, 3) == 0 ? room - prompt : between(0, std::min(room - prompt, 20));
    if (between(0, 2) == 0) request.stop_tokens = {kVocabulary - 1};
    request.draft_tokens = drafts_ && between(0, 3) == 0 ? between(1, 16) : 0;
    Tokens answer = answer_alone(request);
    work_ += prompt + request.max_new_tokens + 2;
    expected_[scheduler_.add(std::move(request))] = std::move(answer);
  }

  void cancel_one() {
    if (expected_.empty()) return;
    const auto chosen = std::next(expected_.begin(), between(0, static_cast<int>(expected_.size()) - 1));
    scheduler_.cancel(chosen->first);
    expected_.erase(chosen);
  }

  // In the generator's order.
  void step() {
    if (under_way_.empty()) enqueue();
    if (under_way_.empty()) under_way_.emplace_back();
    if (Scheduler::can_look_past(under_way_.front().first)) enqueue();
    std::vector<IngotToken> tokens;
    scheduler_.complete(under_way_.front().first, under_way_.front().second.data(), tokens);
    under_way_.pop_front();
    for (const IngotToken& token : tokens) receive(token);
  }

  // Every step brings the oldest request at least one token nearer to its end, however the others are treated.
  IngotGeneratorStats drain() {
    for (int64_t steps = 0; !expected_.empty(); ++steps) {
      REQUIRE(steps < work_);
      step();
    }
    const IngotGeneratorStats stats = scheduler_.stats();
    CHECK(stats.running + stats.waiting == 0);
    CHECK(stats.free_pages == limits_.pages);
    return stats;
  }

  size_t live() const { return expected_.size(); }
  uint64_t oldest() const { return expected_.empty() ? UINT64_MAX : expected_.begin()->first; }

 private:
  Tokens any_tokens(int count) {
    Tokens tokens(static_cast<size_t>(count));
    for (int32_t& token : tokens) token = between(0, kVocabulary - 1);
    return tokens;
  }

  void enqueue() {
    Step planned = scheduler_.plan();
    if (planned.empty()) return;
    size_t tokens = 0;
    for (const Chunk& chunk : planned) tokens += chunk.tokens.size();
    REQUIRE(std::cmp_less_equal(tokens, limits_.step_tokens));
    REQUIRE(std::ssize(planned) <= limits_.most_running);
    std::vector<step::Result> results = device_.run(tabulate(planned, model_));
    under_way_.emplace_back(std::move(planned), std::move(results));
  }

  void receive(const IngotToken& token) {
    REQUIRE(expected_.contains(token.request));
    Tokens& rest = expected_.at(token.request);
    REQUIRE(token.token == (rest.empty() ? -1 : rest.front()));
    if (!rest.empty()) rest.erase(rest.begin());
    REQUIRE((token.finish != INGOT_FINISH_NONE) == rest.empty());
    if (rest.empty()) expected_.erase(token.request);
  }

  std::mt19937 random_;
  SchedulerLimits limits_;
  bool drafts_;
  Generation model_{};
  Scheduler scheduler_;
  PaperDevice device_;
  std::array<Tokens, 3> starts_;
  std::map<uint64_t, Tokens> expected_;
  std::deque<std::pair<Step, std::vector<step::Result>>> under_way_;
  int64_t work_ = 0;
};

TEST_CASE("every request gets the tokens that it would get alone, and every page comes back") {
  IngotGeneratorStats all{};
  for (unsigned seed = 0; seed < 600; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const int step_tokens = std::array{1, 3, 16, 50, 400}[random() % 5];
    const SchedulerLimits limits{static_cast<int>(1 + random() % 40), step_tokens,
                                 std::min(step_tokens, static_cast<int>(1 + random() % 12)), random() % 4 != 0};
    Traffic traffic(seed, limits, seed % 2 == 0);
    for (int turn = 0; turn < 150; ++turn) {
      if (traffic.between(0, 5) == 0) traffic.add();
      if (traffic.between(0, 24) == 0) traffic.cancel_one();
      traffic.step();
    }
    const IngotGeneratorStats stats = traffic.drain();
    all.preemptions += stats.preemptions;
    all.reused_tokens += stats.reused_tokens;
    all.accepted_drafts += stats.accepted_drafts;
    all.drafted_tokens += stats.drafted_tokens;
  }
  CHECK(all.preemptions > 50);
  CHECK(all.reused_tokens > 1000);
  CHECK(all.accepted_drafts > 500);
  CHECK(all.drafted_tokens > all.accepted_drafts);
}

TEST_CASE("no request starves while others keep coming") {
  Traffic traffic(1, {14, 32, 8, true}, true);
  int waited = 0;
  for (int turn = 0; turn < 5000; ++turn) {
    while (traffic.live() < 20) traffic.add();
    const uint64_t oldest = traffic.oldest();
    traffic.step();
    waited = traffic.oldest() == oldest ? waited + 1 : 0;
    REQUIRE(waited <= 202);
  }
  traffic.drain();
}

TEST_CASE("a step never has more rows than the kernels take") {
  Scheduler scheduler({10000, step::kMostTokens, step::kMostRows, false});
  Request request;
  request.tokens = {1, 2, 1, 2};
  request.max_new_tokens = 30;
  request.draft_tokens = 16;
  for (int i = 0; i < 3000; ++i) scheduler.add(request);
  const Step step = scheduler.plan();
  CHECK(step.back().first_row + step.back().rows == step::kMostRows);
}

TEST_CASE("the page that has been idle longest is forgotten first") {
  PagePool pool(2);
  const Tokens ones(step::kPageTokens, 1);
  const Tokens twos(step::kPageTokens, 2);
  for (const Tokens& tokens : {ones, twos}) {
    const int page = pool.take();
    pool.remember(page, PagePool::start_of(0), tokens.data());
    pool.release(page);
  }
  pool.release(pool.share(PagePool::start_of(0), ones.data()).value().page);
  pool.take();
  CHECK(!pool.share(PagePool::start_of(0), twos.data()));
  CHECK(pool.share(PagePool::start_of(0), ones.data()));
}

TEST_CASE("drafts follow the longest ending that came before") {
  CHECK(look_up_drafts({7, 1, 2, 3, 4, 9, 1, 2, 5, 7, 1, 2}, 2) == Tokens{3, 4});
  CHECK(look_up_drafts({1, 2, 1, 2}, 5) == Tokens{1, 2, 1, 2, 1});
  CHECK(look_up_drafts({1, 2, 3, 2}, 5).empty());
  CHECK(look_up_drafts({1}, 5).empty());
}

}  // namespace
}  // namespace ingot_runtime

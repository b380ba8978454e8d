// Chooses a token from each row of logits, with a block for each row and no sort.
//
// The largest of score / temperature + Gumbel noise is an exact sample, among all tokens or among any set of them. A
// token's noise follows from the seed, the position and the token, so no other row has a say in it.
#pragma once

#include "reduce.h"
#include "step_reader.h"

namespace ingot_device {

// The tokens that score above some bound: how many or how likely they are, and the least of them.
struct Above {
  float amount, least, best_of_rest;

  static INGOT_DEVICE Above empty() { return {0, INFINITY, -INFINITY}; }
  INGOT_DEVICE void merge(const Above& other) {
    *this = {amount + other.amount, fminf(least, other.least), fmaxf(best_of_rest, other.best_of_rest)};
  }
};

// The token with the largest key, the first among equals, and the probability of all that were offered.
struct Choice {
  float key, score;
  int token;
  float mass;

  static INGOT_DEVICE Choice empty() { return {-INFINITY, -INFINITY, INT32_MAX, 0}; }
  INGOT_DEVICE void merge(const Choice& other) {
    const float all = mass + other.mass;
    if (other.key > key || (other.key == key && other.token < token)) *this = other;
    mass = all;
  }
};

INGOT_DEVICE float gumbel_noise(uint64_t noise, int token) {
  uint64_t word = noise + static_cast<uint64_t>(token) * 0x9e3779b97f4a7c15;
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
  word = (word ^ word >> 27) * 0x94d049bb133111eb;
  // Floats are dense near 0, which is where the large values of the noise come from.
  const float uniform =
      fminf((static_cast<float>(static_cast<uint32_t>(word >> 32)) + 0.5F) * 0x1p-32F, 0x1.fffffep-1F);
  return -op::log(-op::log1p(-uniform));
}

template <class T, int Vocabulary, int Threads>
class Sampler {
  static constexpr int kMaskWords = (Vocabulary + 31) / 32;
  static constexpr int kLanes = Vocabulary * sizeof(T) % 16 == 0 ? 16 / sizeof(T) : 1;

 public:
  // `plain` is the row's scratch, with a bit for each token.
  INGOT_DEVICE Sampler(StepReader tables, const step::Row& row, const T* logits, uint32_t* plain)
      : row_(row),
        logits_(logits),
        mask_(row.mask != 0 ? tables.at<uint32_t>(row.mask) : nullptr),
        seen_(tables.at<step::Seen>(row.seen.start)),
        plain_(mask_ != nullptr || row.seen.count > 0 || row.pending >= 0 ? plain : nullptr) {}

  INGOT_DEVICE void run(const step::Result* previous, step::Result& result) {
    pending_ = row_.pending >= 0 ? previous[row_.pending].token : -1;
    if (plain_ != nullptr) mark_plain_tokens();
    Choice best = Choice::empty();
    // A NaN counts as the largest score, so that it is noticed.
    for_each_score([&](float score, int token) { best.merge({score == score ? score : INFINITY, score, token, 0}); });
    best = together(best);
    const bool is_usable = best.key > -INFINITY && best.key < INFINITY;
    const int token = !is_usable ? -1 : (row_.sampling.temperature > 0 ? draw(best.key) : best.token);
    if (threadIdx.x == 0) result.token = token;
    if (is_usable && row_.sampling.logprobs >= 0) write_logprobs(token, result);
  }

 private:
  template <class Reducer>
  INGOT_DEVICE Reducer together(Reducer own) {
    return reduce_row<Threads, Threads, 0, 2>(own, turn_++);
  }

  static INGOT_DEVICE bool has(const uint32_t* bits, int token) { return (bits[token / 32] >> token % 32 & 1) != 0; }
  INGOT_DEVICE bool is_allowed(int token) const { return mask_ == nullptr || has(mask_, token); }

  // Leaves a bit for each token that is allowed and has no penalty.
  INGOT_DEVICE void mark_plain_tokens() {
    const auto clear = [&](int token) { fetch_and_add(plain_ + token / 32, ~0U << token % 32); };
    for (int i = static_cast<int>(threadIdx.x); i < kMaskWords; i += Threads)
      plain_[i] = mask_ != nullptr ? mask_[i] : ~0U;
    __syncthreads();
    Max<int> is_listed{0};
    for (int i = static_cast<int>(threadIdx.x); i < row_.seen.count; i += Threads) {
      if (is_allowed(seen_[i].token)) clear(seen_[i].token);
      is_listed.add(seen_[i].token == pending_ ? 1 : 0);
    }
    pending_is_new_ = together(is_listed).result() == 0 && pending_ >= 0 && is_allowed(pending_);
    if (pending_is_new_ && threadIdx.x == 0) clear(pending_);
    __syncthreads();
  }

  template <class Visit>
  INGOT_DEVICE void for_each_logit(Visit visit) const {
    constexpr int kTogether = 4;
    for (int first = static_cast<int>(threadIdx.x) * kLanes; first < Vocabulary;
         first += kTogether * Threads * kLanes) {
      Pack<T, kLanes> packs[kTogether];
      INGOT_EACH (i, kTogether)
        packs[i] = load<kLanes>(logits_ + min_of(first + i * Threads * kLanes, Vocabulary - kLanes));
      INGOT_EACH (i, kTogether) {
        const int start = first + i * Threads * kLanes;
        if (start >= Vocabulary) break;
        INGOT_EACH (lane, kLanes) visit(static_cast<float>(widen(packs[i].at[lane])), start + lane);
      }
    }
  }

  INGOT_DEVICE float penalised(int token, int count) const {
    const step::Sampling& how = row_.sampling;
    const auto logit = static_cast<float>(widen(logits_[token]));
    return (logit > 0 ? logit / how.repetition_penalty : logit * how.repetition_penalty) -
           how.frequency_penalty * static_cast<float>(count) - (count > 0 ? how.presence_penalty : 0);
  }

  template <class Visit>
  INGOT_DEVICE void for_each_score(Visit visit) const {
    for_each_logit([&](float logit, int token) {
      if (plain_ == nullptr || has(plain_, token)) visit(logit, token);
    });
    for (int i = static_cast<int>(threadIdx.x); i < row_.seen.count; i += Threads) {
      const auto [token, count] = seen_[i];
      if (count != step::Seen::kBanned && is_allowed(token))
        visit(penalised(token, count + (token == pending_ ? 1 : 0)), token);
    }
    if (pending_is_new_ && threadIdx.x == 0) visit(penalised(pending_, 1), pending_);
  }

  // The score of the kth best token, by halving a range whose ends move to scores that occur.
  INGOT_DEVICE float kth_score(int k, float peak) {
    float low = -0x1.fffffep127F;
    for (float high = peak; low < high;) {
      const float middle = low / 2 + high / 2;
      const float bound = middle > low ? middle : high;
      Above above = Above::empty();
      for_each_score([&](float score, int) {
        above.merge(score >= bound ? Above{1, score, -INFINITY} : Above{0, INFINITY, score});
      });
      above = together(above);
      if (above.amount >= static_cast<float>(k)) low = above.least;
      if (above.amount <= static_cast<float>(k))
        high = above.amount == static_cast<float>(k) ? low : above.best_of_rest;
    }
    return low;
  }

  // A draw whose betters already fill top_p is refused, and the next is made among those betters.
  INGOT_DEVICE int draw(float peak) {
    const step::Sampling& how = row_.sampling;
    const auto draw_among = [&](auto counts, float least) {
      Choice choice = Choice::empty();
      for_each_score([&](float score, int token) {
        if (!counts(score)) return;
        const float log = (score - peak) / how.temperature;
        choice.merge({log >= least ? log + gumbel_noise(row_.noise, token) : -INFINITY, score, token, quick::exp(log)});
      });
      return together(choice);
    };
    const float kth = how.top_k > 0 ? kth_score(how.top_k, peak) : -INFINITY;
    const float least = op::log(how.min_p);
    Choice choice = draw_among([&](float score) { return score >= kth; }, least);
    for (const float limit = how.top_p * choice.mass; how.top_p < 1 && choice.score < peak;) {
      const Choice better = draw_among([&](float score) { return score > choice.score; }, least);
      if (better.mass < limit) break;
      choice = better;
    }
    return choice.token;
  }

  INGOT_DEVICE Choice best_logit_after(Choice last) {
    Choice best = Choice::empty();
    for_each_logit([&](float logit, int token) {
      if (logit < last.key || (logit == last.key && token > last.token)) best.merge({logit, logit, token, 0});
    });
    return together(best);
  }

  INGOT_DEVICE void write_logprobs(int token, step::Result& result) {
    Choice next = best_logit_after({INFINITY, 0, -1, 0});
    const float peak = next.key;
    Sum<float> sum{0};
    for_each_logit([&](float logit, int) { sum.add(quick::exp(logit - peak)); });
    const float log_sum = op::log(together(sum).result());
    if (threadIdx.x == 0) result.logprob = static_cast<float>(widen(logits_[token])) - peak - log_sum;
    for (int i = 0; i < row_.sampling.logprobs; ++i) {
      if (i > 0) next = best_logit_after(next);
      if (threadIdx.x != 0) continue;
      result.top_tokens[i] = next.token;
      result.top_logprobs[i] = next.key - peak - log_sum;
    }
  }

  step::Row row_;
  const T* logits_;
  const uint32_t* mask_;
  const step::Seen* seen_;
  uint32_t* plain_;
  int pending_ = -1;
  bool pending_is_new_ = false;
  unsigned turn_ = 0;
};

template <int Vocabulary, int Threads, class T>
INGOT_DEVICE void sample(const T* logits, const i32* words, const i32* previous, i32* scratch, i32* results) {
  let_next_kernel_start();
  const StepReader tables{words};
  const step::List rows = tables.header().rows;
  const auto row = static_cast<int>(blockIdx.x);
  wait_for_earlier_kernels();
  if (row >= rows.count) return;
  Sampler<T, Vocabulary, Threads>(tables, tables.at<step::Row>(rows.start)[row], logits + i64{row} * Vocabulary,
                                  reinterpret_cast<uint32_t*>(scratch) + row * ((Vocabulary + 31) / 32))
      .run(reinterpret_cast<const step::Result*>(previous), reinterpret_cast<step::Result*>(results)[row]);
}

}  // namespace ingot_device

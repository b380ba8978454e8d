#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace ingot {

// An amount, such as of memory, that threads take shares of. A share larger than the whole waits to be alone.
class Budget {
 public:
  explicit Budget(int64_t amount) : amount_(amount) {}

  class Share {
   public:
    Share(Budget& budget, int64_t amount) : budget_(budget), amount_(amount) {
      std::unique_lock lock(budget.mutex_);
      budget.returned_.wait(lock, [&] { return budget.taken_ == 0 || budget.taken_ + amount <= budget.amount_; });
      budget.taken_ += amount;
    }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() {
      const std::scoped_lock lock(budget_.mutex_);
      budget_.taken_ -= amount_;
      budget_.returned_.notify_all();
    }

   private:
    Budget& budget_;
    int64_t amount_;
  };

 private:
  int64_t amount_;
  int64_t taken_ = 0;
  std::mutex mutex_;
  std::condition_variable returned_;
};

}  // namespace ingot

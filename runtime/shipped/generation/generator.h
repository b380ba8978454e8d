#pragma once

#include <deque>
#include <optional>
#include <random>

#include "step_runner.h"

namespace ingot_runtime {

// Keeps the device one step ahead of the caller.
class Generator {
 public:
  Generator(const std::shared_ptr<Model>& model, const IngotGeneratorOptions& options);

  uint64_t add(const IngotRequest& given);
  void cancel(uint64_t id) { scheduler_.cancel(id); }
  void allow(uint64_t id, const uint32_t* mask) { scheduler_.allow(id, check_mask(mask, model_.info.vocabulary_size)); }
  const std::vector<IngotToken>& step();
  IngotGeneratorStats stats() const { return scheduler_.stats(); }

 private:
  void enqueue_next();

  const Generation& model_;
  SchedulerLimits limits_;
  StepRunner device_;
  Scheduler scheduler_;
  std::deque<Step> under_way_;
  std::vector<IngotToken> tokens_;
  uint64_t next_seed_ = uint64_t{std::random_device()()} << 32;
  bool has_failed_ = false;
};

}  // namespace ingot_runtime

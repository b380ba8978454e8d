// A planned step in the form that the kernels read; see step_format.h.
#pragma once

#include <vector>

#include "program.h"
#include "scheduler.h"

namespace ingot_runtime {

// Where a step's inputs lie in the words that go to the device, the tables last. Only the two counts move them, and
// those are padded to a few sizes, so that a step's graph is used again.
struct StepLayout {
  int tokens;
  int rows;

  static StepLayout covering(int tokens, int rows);
  // In words.
  size_t start_of(step::Input input) const;
};

struct StepTables {
  StepLayout layout;
  bool has_tiles;
  int sampled_rows;
  std::vector<int32_t> words;
};

// It reads the sequences as planning left them.
StepTables tabulate(const Step& step, const Generation& model);

}  // namespace ingot_runtime

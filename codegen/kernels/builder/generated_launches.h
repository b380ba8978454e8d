#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/kernels/builder/spreading.h"
#include "codegen/plan/plan.h"

namespace ingot {

struct KernelDescription {
  std::string family;
  std::string header;  // From runtime/shipped/kernels/.
  int threads;
  Expr blocks;
  Expr condition = 1;
  int cluster = 1;
  int shared_bytes = 0;
  int blocks_per_multiprocessor = 0;  // Caps the registers, unless it is 0.
  std::string declarations = {};      // Types for the body alone.
  Expr flops = 0;
  Arithmetic arithmetic = Arithmetic::kScalar;
  // The most elements that it touches in any one buffer, where it may leave some out.
  std::optional<Expr> elements = {};
  std::string problem = {};
  // The body has no barriers and knows its block only as `block`, so it may be given part of a larger grid.
  bool shares_launch = false;
  int together = 0;                             // See Kernel.
  std::optional<BufferId> streams = {};         // See Launch.
  Spreading spreading = Spreading::kAsItComes;  // Any other sets the registers.
};

struct KernelParameter {
  std::string type;
  std::string name;
  LaunchArgument argument;
};

struct KernelText {
  KernelDescription description;
  std::string layer;
  std::vector<KernelParameter> parameters;
  std::string body;
  Expr bytes;
};

// Adds generated kernels and their launches to a plan. Small neighbours that do not depend on each other, such as the
// rotation of queries and the writes to a key and value cache, run side by side in one launch.
class GeneratedLaunches {
 public:
  GeneratedLaunches(Plan& plan, bool may_share) : plan_(plan), may_share_(may_share) {}

  void add(KernelText kernel);
  // The next kernel gets a launch of its own.
  void separate() { parts_.clear(); }

 private:
  bool can_join_last(const KernelText& kernel) const;
  void remove_last();

  Plan& plan_;
  bool may_share_;
  // The parts of the last launch that was added here, and how many launches the plan then had.
  std::vector<KernelText> parts_;
  size_t launch_count_ = 0;
};

}  // namespace ingot

#pragma once

#include <string>
#include <vector>

#include "codegen/support/files.h"

namespace ingot {

// Replaces the bundle in a folder, all or nothing. It touches only files that Ingot wrote, and two updates of one
// folder take turns.
class BundleUpdate {
 public:
  explicit BundleUpdate(const Path& folder);
  BundleUpdate(const BundleUpdate&) = delete;
  BundleUpdate& operator=(const BundleUpdate&) = delete;
  ~BundleUpdate();

  // Where to write the new bundle.
  const Path& staged() const { return staged_; }
  // Relative to staged(), and sorted.
  std::vector<std::string> staged_files() const;

  void commit();

 private:
  Path folder_;
  Path staged_;
  bool is_new_;
  int lock_ = -1;
};

}  // namespace ingot

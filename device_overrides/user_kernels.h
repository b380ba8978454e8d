// How a device reads and compiles a user's kernel.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "codegen/support/dtype.h"
#include "codegen/user_kernels/binaries/binary_kernel.h"
#include "codegen/user_kernels/toolbox/toolbox.h"

namespace ingot {

// Every device reads CUDA C++. A source in any other language runs only on the device whose language that is.
struct SourceFormat {
  std::string language;
  std::vector<std::string> extensions;           // Of the files that are its own.
  std::map<DType, std::string> type_names = {};  // Where they are not CUDA's.
  bool retargets = false;                        // Whether it edits CUDA C++ into its own language.
};

// What goes into a bundle for one kernel of a source.
struct KernelCode {
  std::string binary = {};
  // In place of a binary: makes a source for NAME.cpp to include, given the name that the entry must have.
  std::function<std::string(const std::string&)> source = {};
};

struct UserSource {
  std::string listing;  // The JSON that ingot-clang writes.
  std::function<KernelCode(const std::string& function, const std::string& parameter_types)> build;
};

struct BinaryFormat {
  std::string description;              // "code for an AMD GPU"
  std::vector<std::string> extensions;  // The first is also what Triton writes.
  std::string triton_backend;
  std::string triton_options;  // The class that lists them, under triton.backends.
};

// For a device that runs precompiled kernels, and so Triton's too.
class UserBinaries {
 public:
  virtual ~UserBinaries() = default;

  virtual BinaryFormat format() const = 0;
  // Whether the bytes begin as one of its files does.
  virtual bool recognises(std::string_view bytes) const = 0;
  // These three throw UserError for a file that is damaged or not its own.
  virtual std::string best_architecture(std::string_view bytes) const = 0;
  // The binary in a file that runs on the target.
  virtual std::string binary_for(std::string_view bytes, const Target& target, Toolbox& toolbox) const = 0;
  virtual std::vector<BinaryKernel> kernels_in(std::string_view binary) const = 0;
  virtual std::variant<int, std::string> triton_architecture(const Target& target) const = 0;
};

class UserKernelOverrides {
 public:
  virtual ~UserKernelOverrides() = default;

  virtual SourceFormat source_format() const = 0;
  // `unit` includes `file`, and `ending` is to follow the user's code. The result refers to the target and the toolbox.
  virtual UserSource read_source(Unit unit, const Path& file, const std::string& ending, const Target& target,
                                 Toolbox& toolbox) const = 0;
  // The user's CUDA C++ files that the device edits, as they are compiled, and the unit itself with no path.
  virtual std::map<Path, std::string> retargeted_files(const Unit& /*unit*/, const Target& /*target*/,
                                                       Toolbox& /*toolbox*/) const {
    return {};
  }

  // Null where the device runs only sources.
  virtual const UserBinaries* binaries() const { return nullptr; }
};

}  // namespace ingot

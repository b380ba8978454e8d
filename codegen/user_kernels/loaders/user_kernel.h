// A user's kernel of any kind, ready to be checked against a launch.
#pragma once

#include "codegen/user_kernels/binaries/cubin.h"
#include "codegen/user_kernels/loaders/kernel_files.h"
#include "codegen/user_kernels/plan_file/operand.h"
#include "codegen/user_kernels/plan_file/signature.h"

namespace ingot {

struct UserKernel {
  std::string name;  // As a person would call it.
  Signature signature;
  // Its symbol is the entry. Without a binary, it holds only what the source says.
  BinaryKernel limits;
  std::string binary;
  // In place of a binary: makes the source, given the name that the entry must have.
  std::function<std::string(const std::string&)> source;

  // What Triton decided. Each of its programs is a cluster, and has scratch memory behind the last parameters.
  struct Program {
    int64_t shared_bytes;
    bool cooperative;
    std::vector<int64_t> scratch_bytes;
  };
  std::optional<Program> program;
};

struct KernelRequest {
  const Setting& kernel;
  const Scope& scope;
  const Target& target;
  Toolbox& toolbox;

  // The `entry`, which is the kernel's key unless the plan says otherwise.
  std::string entry() const { return kernel.find("entry") != nullptr ? interpolate(kernel.at("entry")) : kernel.key; }
  // Spells {T} as the target's language does.
  std::string interpolate(const Setting& setting) const {
    return scope.interpolate(setting, target.device->user_kernels().source_format().type_names);
  }
};

// These two give every overload that the entry names.
std::vector<UserKernel> load_binary_kernels(const KernelRequest& request);
std::vector<UserKernel> load_source_kernels(const KernelRequest& request);
// Rewrites the operands as the binary takes them: without constants, and with each descriptor's sizes and strides.
UserKernel load_triton_kernel(const KernelRequest& request, std::vector<Operand>& operands);

// Why the plan has no form of this kernel for the target; nothing if it has one.
std::optional<std::string> why_unavailable(const PlanFile& file, const Setting& kernel, const Target& target);
// The `source`, `binary` or `triton_cache` for the target, or null.
const Setting* for_target(const Setting& paths, const Target& target);

// Takes the kernel's signature from its symbol, where that is mangled; else only the parameters' sizes are known.
UserKernel kernel_in_binary(const BinaryKernel& found, const std::string& binary);
// Refuses a signature that the binary's own table of parameters contradicts. It gives opaque parameters their sizes.
void check_against_binary(UserKernel& kernel, const Setting& where);

struct KernelTemplate {
  struct Argument {
    std::string name;
    std::string kind;     // "type", "bool", "integer", "enum" or "other".
    std::string example;  // An enum's first value.
    bool is_optional;
  };

  std::string name;
  std::vector<Argument> arguments;
  Signature signature;  // As far as it is known without the arguments.

  // As in "scale<T, N>".
  std::string pattern() const;
};

struct SourceListing {
  std::vector<UserKernel> kernels;
  std::vector<KernelTemplate> templates;
  std::optional<UserKernel> requested;
  std::vector<std::string> left_out;  // Of a PyTorch extension's device code, and why.
  // Gives one of the kernels its code.
  std::function<KernelCode(const UserKernel&)> build;
};
// `unit` includes `file`. If `wanted` has template arguments, that instance is made, and is `requested`.
SourceListing list_source_kernels(const Unit& unit, const Path& file, const std::string& wanted, const Target& target,
                                  Toolbox& toolbox);
// The line that brings a user's file into a unit.
std::string include_line(const Path& file);

}  // namespace ingot

// The Plan: buffers, kernels and launches for one target. Nothing here or after it knows of PyTorch.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "codegen/shape/shape.h"
#include "codegen/support/dtype.h"
#include "device_overrides/target.h"

namespace ingot {

using BufferId = int;

// A report is an i64 in memory that the host reads. The one at position 0 holds decisions.
enum class Role : uint8_t { kInput, kOutput, kWeight, kState, kTemporary, kReport };
enum class Access : uint8_t { kRead, kWrite, kReadWrite };

struct Buffer {
  std::string name;
  Role role;
  DType dtype;
  Shape shape;
  // An input's or output's place in the call; a temporary's slot in the workspace.
  int position = -1;
  // In bytes. Each run checks it of the caller's tensors; all other buffers are aligned to 256.
  int alignment = 1;
  bool on_host = false;
  // The input that an output starts as. The caller may give the same memory for both.
  int in_place_of = -1;
  bool is_cache = false;  // An input that launches write: a language model's pages.

  Expr bytes() const { return element_count(shape) * byte_size(dtype); }
};

struct Kernel {
  std::string name;   // Unique, and safe as a file name and an identifier.
  std::string entry;  // The symbol in the binary.
  std::string source;
  std::string binary;
  std::array<int, 3> block = {1, 1, 1};
  std::array<int, 3> cluster = {1, 1, 1};
  // It calls wait_for_earlier_kernels before it touches anything but weights, in every block.
  bool waits = false;
  bool cooperative = false;
  // So many of its blocks may wait for each other, each on a multiprocessor of its own.
  int together = 0;
  // It leaves half of each multiprocessor's shared memory to the kernel before or after it.
  bool shares_multiprocessor = false;
};

namespace argument {

struct Pointer {
  BufferId buffer;
  Access access;
  Expr offset = 0;  // In bytes.
};
struct Size {
  Expr value;
  DType dtype;  // i32 or i64
};
// A number in a user's kernel's own type. An integer that does not fit is an error on the run that meets it.
struct Number {
  Expr value;
  DType dtype;
  bool is_unsigned = false;
};
// The value of an input that is in host memory.
struct HostInput {
  BufferId buffer;
};
// A struct that is passed by value. What no field covers is zero.
struct Struct {
  struct Field {
    int offset;
    std::variant<Pointer, Number, HostInput> value;
  };
  int bytes;
  std::vector<Field> fields;
};
// The flag that the kernel sets on meeting a bad index.
struct FaultFlag {
  std::string message;
};
// See runtime/shipped/program.h. Axes run from the innermost out; `start` and `strides` count elements.
struct TensorMap {
  BufferId buffer;
  Expr start;
  std::vector<Expr> sizes;
  std::vector<Expr> strides;
  std::vector<int> box;
  int swizzle_bytes = 0;
  Access access = Access::kRead;

  struct Windows {
    int pixels;
    std::vector<int64_t> lower;
    std::vector<int64_t> upper;
    std::vector<int64_t> stride;
  };
  std::optional<Windows> windows = {};
  bool fill_with_nan = false;
  bool rounds_to_tf32 = false;
};

}  // namespace argument

using LaunchArgument = std::variant<argument::Pointer, argument::Size, argument::FaultFlag, argument::TensorMap,
                                    argument::Number, argument::HostInput, argument::Struct>;

struct BufferUse {
  BufferId buffer;
  Access access;
};

// Which of a device's peak rates bounds a launch's products.
enum class Arithmetic : uint8_t { kHalf, kTf32, kScalar, kBytes };
inline Arithmetic tensor_arithmetic(DType operands) {
  if (byte_size(operands) == 1) return Arithmetic::kBytes;
  return is_half(operands) ? Arithmetic::kHalf : Arithmetic::kTf32;
}

struct Launch {
  int kernel = -1;
  std::array<Expr, 3> grid = {1, 1, 1};
  Expr shared_bytes = 0;
  Expr condition = 1;
  std::vector<LaunchArgument> arguments;
  std::string layer;

  // The least that it must move and compute, for profiles; 0 where that is not known.
  Expr bytes = 0;
  Expr flops = 0;
  Arithmetic arithmetic = Arithmetic::kScalar;
  // The tuning problem whose configuration it has, if it had a choice.
  std::string problem;
  // Where not every GPU can launch that kernel, this runs only if it can, or as a fallback only if it cannot.
  int doubtful_kernel = -1;
  bool is_fallback = false;
  std::optional<BufferId> streams = {};  // The weights of a product.
  // Where its arguments have the place and the size of the weights that are streamed next, which start as zeros.
  int ahead_argument = -1;

  std::vector<BufferUse> uses() const;
};

// The launches from `first` up to `end`, as a branch or a loop.
struct Block {
  // The launch before a kIf or a kWhile decides whether it runs, and the last of a kWhile whether it runs again.
  // Such a launch takes the graph's handle first, and reports its decision if that is 0.
  enum Kind : uint8_t { kRepeat, kIf, kWhile } kind;
  size_t first;
  size_t end = 0;
  Expr trips = 1;
  Expr step = 0;
};

// Which executor took a piece of the model, and why those before it did not.
struct Decision {
  std::string layer;
  std::string operation;
  std::string executor;
  std::vector<std::string> declined;
  // The work is heavy, the target has tuned kernels of its kind, and none of them took it.
  bool is_slow = false;
};

// What the paged attentions ask of a step's tables; see Generation in runtime/shipped/program.h.
struct Paging {
  int narrow_tokens;
  int narrow_items;
  int64_t window;

  // What suits both.
  static Paging of(const std::optional<Paging>& a, const Paging& b);
};

struct Plan {
  Target target;
  std::vector<SizeVariable> sizes;
  std::vector<Requirement> requirements;
  std::vector<Buffer> buffers;
  std::vector<Kernel> kernels;
  std::vector<Launch> launches;
  std::vector<Block> blocks;              // An inner one comes before those around it.
  std::vector<CountedAxis> counted_axes;  // Their sizes are the reports from position 1 on.
  // For each workspace slot, the sizes in bytes of the temporaries that take turns in it.
  std::vector<std::vector<Expr>> slots;
  std::vector<Decision> decisions;
  std::optional<Paging> paging;

  BufferId add_buffer(Buffer buffer);
  // Returns the kernel of that name if there is one.
  int add_kernel(Kernel kernel);
  // In order of position.
  std::vector<const Buffer*> buffers_in_role(Role role) const;
};

// Memory would idle between two products, so one that streams is told of the next one's weights.
void link_streamed_weights(Plan& plan);

// Gives each temporary a slot. Two share one when no launch needs both.
void plan_memory(Plan& plan);
int64_t example_workspace_bytes(const Plan& plan);

std::string print(const Plan& plan);
// Throws InternalError unless the plan is well formed, and nothing is read before it is written or after it is reused.
void verify(const Plan& plan);

}  // namespace ingot

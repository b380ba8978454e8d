// What a generated NAME.cpp says about its model, and the calls it says it with. It is kept light to compile.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>

#include "ingot.h"

namespace ingot_runtime {

using Index = int64_t;
using Sizes = std::initializer_list<Index>;

// The bound of a size that has none.
constexpr Index kUnbounded = Index{1} << 62;

constexpr DLDataType kBool{kDLBool, 8, 1};
constexpr DLDataType kU8{kDLUInt, 8, 1};
constexpr DLDataType kI8{kDLInt, 8, 1};
constexpr DLDataType kI16{kDLInt, 16, 1};
constexpr DLDataType kI32{kDLInt, 32, 1};
constexpr DLDataType kI64{kDLInt, 64, 1};
constexpr DLDataType kF16{kDLFloat, 16, 1};
constexpr DLDataType kBF16{kDLBfloat, 16, 1};
constexpr DLDataType kF32{kDLFloat, 32, 1};
constexpr DLDataType kF64{kDLFloat, 64, 1};
constexpr DLDataType kU16{kDLUInt, 16, 1};
constexpr DLDataType kU32{kDLUInt, 32, 1};
constexpr DLDataType kU64{kDLUInt, 64, 1};
constexpr DLDataType kF8_E4M3{kDLFloat8_e4m3fn, 8, 1};
constexpr DLDataType kF8_E5M2{kDLFloat8_e5m2, 8, 1};

template <class T>
struct Span {
  const T* data = nullptr;
  size_t size = 0;

  constexpr Span() = default;
  constexpr Span(const T* first, size_t count) : data(first), size(count) {}
  template <size_t N>
  constexpr Span(const T (&array)[N]) : data(array), size(N) {}  // NOLINT(google-explicit-constructor)
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
  const T& operator[](size_t i) const { return data[i]; }
};

// Reads the sizes from a call's inputs and checks them. Each failure names the tensor.
class ShapeResolver {
 public:
  // The size s such that the input's axis is scale * s + offset. An axis of -1 is the value of an integer input.
  virtual Index size(int input, int axis, Index low, Index high, Index scale = 1, Index offset = 0) = 0;
  virtual void expect_input(int input, Sizes shape) = 0;
  virtual void require(bool condition, const char* reason) = 0;
  virtual void add_output(Sizes shape) = 0;

 protected:
  ~ShapeResolver() = default;
};

// A place in device memory: an offset from an address that is known only when a run starts.
struct Buffer {
  enum Base : int { kWeights, kState, kWorkspace, kFaults, kReports, kFirstTensor };

  int base;
  Index offset;

  Buffer operator+(Index bytes) const { return {base, offset + bytes}; }
};

// A tensor as the copy engine (TMA) sees it. Axes run from the innermost out.
struct TensorMap {
  static constexpr int kMaxRank = 5;

  Buffer buffer;
  DLDataType dtype;
  int rank;
  Index sizes[kMaxRank];
  Index strides[kMaxRank - 1];  // In bytes, from the second axis on.
  int box[kMaxRank];
  int swizzle_bytes;  // 0, 32, 64 or 128.
  bool fill_with_nan = false;

  // With `pixels` set, the box is box[0] channels of that many consecutive window positions (im2col).
  struct Windows {
    int pixels;
    int lower[3];
    int upper[3];
    int stride[3];
  } windows = {};
  bool rounds_to_tf32 = false;
};

struct Field;

struct Argument {
  enum Kind : uint8_t { kBytes, kInteger, kUnsigned, kBuffer, kTensorMap, kHostInput, kStruct };

  Kind kind;
  int size;
  Index value = 0;  // The bytes, the integer, the input's position, or the number of fields.
  Buffer buffer = {};
  const TensorMap* map = nullptr;
  const Field* fields = nullptr;

  Argument(Kind of_kind, int bytes, Index content) : kind(of_kind), size(bytes), value(content) {}
  Argument(Buffer place) : kind(kBuffer), size(8), buffer(place) {}  // NOLINT(google-explicit-constructor)
  Argument(const TensorMap& tensor)
      : kind(kTensorMap), size(128), map(&tensor) {}  // NOLINT(google-explicit-constructor)
};

// A value that does not fit is an error, not a wrap.
inline Argument int32(Index value) { return {Argument::kInteger, 4, value}; }
inline Argument int64(Index value) { return {Argument::kInteger, 8, value}; }
inline Argument integer(Index value, int bytes) { return {Argument::kInteger, bytes, value}; }
inline Argument unsigned_integer(Index value, int bytes) { return {Argument::kUnsigned, bytes, value}; }
inline Argument host_input(int input, int bytes) { return {Argument::kHostInput, bytes, input}; }

template <class T>
Argument scalar(T value) {
  static_assert(sizeof value <= sizeof(Index));
  Index bytes = 0;
  std::memcpy(&bytes, &value, sizeof value);
  return {Argument::kBytes, sizeof value, bytes};
}

struct Field {
  int offset;
  Argument value;
};

// A struct that is passed by value. Like its list of fields, it lasts until the end of the statement.
inline Argument structure(int bytes, std::initializer_list<Field> fields) {
  Argument whole(Argument::kStruct, bytes, static_cast<Index>(fields.size()));
  whole.fields = fields.begin();
  return whole;
}

struct Dim3 {
  Index x = 1;
  Index y = 1;
  Index z = 1;
};

struct Kernel {
  const char* name;
  // The device's own form of the code: a binary's first byte and its end, or a function.
  const void* image;
  const void* image_end;
  Dim3 block;
  Dim3 cluster = {};
  // The kernel waits for its predecessors itself, so it may start before they end.
  bool overlaps = false;
  bool cooperative = false;
  // So many of its blocks may wait for each other, each on a multiprocessor of its own.
  int together = 0;
  // It leaves half of each multiprocessor's shared memory to the kernel before or after it.
  bool shares_multiprocessor = false;
};

// Takes down one run's launches, for given sizes.
class Recorder {
 public:
  virtual Buffer input(int position) = 0;
  virtual Buffer output(int position) = 0;
  // Reserves part of the workspace, large enough for each of the sizes in bytes.
  virtual Buffer reserve(Sizes bytes) = 0;
  // An int that the next launch sets on meeting a bad index.
  virtual Buffer fault_flag(int slot) = 0;
  // False for a kernel whose cluster, or set of blocks that wait for each other, is too large for this GPU.
  virtual bool can_launch(int kernel) = 0;
  // A launch with an empty grid is dropped.
  virtual void launch(int kernel, Dim3 grid, Index shared_bytes, std::initializer_list<Argument> arguments,
                      const char* layer) = 0;
  // The last launch decides whether those up to `end_branch` run. In a loop, the last of those decides whether again.
  virtual void begin_branch(bool loops) = 0;
  virtual void end_branch() = 0;

 protected:
  ~Recorder() = default;
};

inline Buffer weight_at(Index offset) { return {Buffer::kWeights, offset}; }
inline Buffer state_at(Index offset) { return {Buffer::kState, offset}; }

// An i64 that the host reads: a decision at position 0, and then the sizes of the entry's counted axes.
inline Buffer report_at(Index position) { return {Buffer::kReports, 8 * position}; }

using Record = void (*)(Recorder& run, const Index* sizes);

// The model as compiled for one target.
struct Variant {
  const char* target;
  Span<Kernel> kernels;
  Span<Record> records;  // One for each entry.
  Span<const char*> fault_messages;
};

struct Transfer {
  Index from;
  Index to;
  Index bytes;
};

// An output's axis whose size depends on data.
struct CountedAxis {
  int output;
  int axis;
};

// One way to call the model.
struct Entry {
  const char* name;
  Span<IngotTensorInfo> inputs;
  Span<IngotTensorInfo> outputs;
  void (*resolve_shapes)(ShapeResolver& shapes);
  // For each output, the input whose memory it may also be, or -1. Empty where there is none.
  Span<int> in_place_of = {};
  Span<CountedAxis> counted_axes = {};
};

// What a language model adds. Its first entry is then one step; see step_format.h.
struct Generation {
  IngotGenerationInfo info;
  int narrow_tokens;  // The most of one sequence that share a reading of its keys, in the kernel for few queries.
  int narrow_items;   // So many such readings fill the device.
  int window;         // The most keys that a query of any layer sees, or 0 for all.
  // Only a language model's bundle has the sources behind this.
  void (*add_calls)(IngotApi& table);
};

void add_generator_calls(IngotApi& table);

struct Program {
  const char* name;
  DLDeviceType device_type;
  Span<Entry> entries;
  Span<Variant> variants;
  // Names the shapes and order of the weights; a file for this model carries the same text.
  const char* weights_layout;
  Index weights_bytes;
  Span<Transfer> weights_from_file;
  Index state_bytes;
  Span<Transfer> state_from_weights;  // The rest of the state starts as zero.
  bool draws_random_numbers = false;  // The generator's seed and count of draws then follow the state.
  Span<IngotEntryInfo> entry_infos = {};
  const Generation* generation = nullptr;
};

// The C API's table, without the calls below: they have no handle through which to find their program.
IngotApi table_for(const Program& program);
IngotStatus create_model(const Program& program, int32_t device, const IngotWeights* weights, IngotModel** model);
IngotStatus find_output_shapes(const Program& program, size_t entry, Span<DLTensor> inputs, DLTensor* outputs,
                               size_t output_count);

template <const Program& Described>
const IngotApi* api() {
  static const IngotApi complete = [] {
    IngotApi table = table_for(Described);
    table.model_create = [](int32_t device, const IngotWeights* weights, IngotModel** model) {
      return create_model(Described, device, weights, model);
    };
    table.output_shapes = [](const DLTensor* inputs, size_t input_count, DLTensor* outputs, size_t output_count) {
      return find_output_shapes(Described, 0, {inputs, input_count}, outputs, output_count);
    };
    table.entry_output_shapes = [](size_t entry, const DLTensor* inputs, size_t input_count, DLTensor* outputs,
                                   size_t output_count) {
      return find_output_shapes(Described, entry, {inputs, input_count}, outputs, output_count);
    };
    return table;
  }();
  return &complete;
}

}  // namespace ingot_runtime

#include "tensors.h"

#include <algorithm>

#include "failure.h"

namespace ingot_runtime {
namespace {

constexpr Index kMostElements = Index{1} << 44;
constexpr Index kNoBound = Index{1} << 62;

std::string dtype_text(DLDataType type) {
  if (type.code == kDLBool) return "bool";
  if (type.code == kDLFloat8_e4m3fn || type.code == kDLFloat8_e5m2)
    return type.code == kDLFloat8_e5m2 ? "f8e5m2" : "f8e4m3";
  const char* kind = type.code == kDLFloat ? "f" : (type.code == kDLBfloat ? "bf" : (type.code == kDLInt ? "i" : "u"));
  const bool known = type.code <= kDLFloat || type.code == kDLBfloat;
  const std::string base = known ? concatenate(kind, type.bits) : concatenate("type code ", type.code);
  return type.lanes == 1 ? base : concatenate(base, "x", type.lanes);
}

std::string device_text(DLDevice device) {
  switch (device.device_type) {
    case kDLCPU: return concatenate("cpu:", device.device_id);
    case kDLCUDA: return concatenate("cuda:", device.device_id);
    case kDLROCM: return concatenate("hip:", device.device_id);
    default: return concatenate("a device of DLPack type ", int{device.device_type});
  }
}

std::string shape_text(const Index* sizes, size_t rank) {
  std::string text = "[";
  for (size_t axis = 0; axis < rank; ++axis) text += concatenate(axis == 0 ? "" : ", ", sizes[axis]);
  return text + "]";
}

size_t rank_of(const DLTensor& tensor) { return static_cast<size_t>(tensor.ndim); }
std::string shape_text(const DLTensor& tensor) { return shape_text(tensor.shape, rank_of(tensor)); }

Index byte_count(const DLTensor& tensor) {
  Index bytes = tensor.dtype.bits / 8;
  for (int axis = 0; axis < tensor.ndim; ++axis) bytes *= tensor.shape[axis];
  return bytes;
}

Index host_integer(const DLTensor& tensor) {
  Index value = 0;
  std::memcpy(&value, address_of(tensor), sizeof value);
  return value;
}

bool holds_size(const IngotTensorInfo& info) {
  return info.on_host != 0 && info.dtype.code == kDLInt && info.dtype.bits == 64;
}

void check_placement(const DLTensor& tensor, const IngotTensorInfo& info, const char* role, DLDevice device) {
  if (info.on_host != 0 || byte_count(tensor) == 0) return;
  const DLDeviceType type = tensor.device.device_type == kDLCUDAManaged ? kDLCUDA : tensor.device.device_type;
  if (type != device.device_type || (type != kDLCPU && tensor.device.device_id != device.device_id)) {
    reject(role, " '", info.name, "' is on ", device_text(tensor.device), ", expected ", device_text(device));
  }
  if (tensor.data == nullptr) reject(role, " '", info.name, "' has a null data pointer");
  if ((reinterpret_cast<uintptr_t>(address_of(tensor)) & static_cast<uintptr_t>(info.alignment - 1)) != 0) {
    reject(role, " '", info.name, "' is not aligned to ", info.alignment, " bytes");
  }
  Index dense = 1;
  for (int axis = tensor.ndim - 1; axis >= 0 && tensor.strides != nullptr; dense *= tensor.shape[axis--]) {
    if (tensor.shape[axis] == 1 || tensor.strides[axis] == dense) continue;
    reject(role, " '", info.name, "' has strides ", shape_text(tensor.strides, rank_of(tensor)), " for shape ",
           shape_text(tensor), ", expected a contiguous row-major tensor");
  }
}

bool overlap(const DLTensor& a, const DLTensor& b) {
  const auto start = [](const DLTensor& tensor) { return reinterpret_cast<intptr_t>(address_of(tensor)); };
  return std::max(start(a), start(b)) < std::min(start(a) + byte_count(a), start(b) + byte_count(b));
}

class InputShapes final : public ShapeResolver {
 public:
  InputShapes(const Entry& entry, Span<DLTensor> inputs) : entry_(entry), inputs_(inputs) {}

  Index size(int input, int axis, Index low, Index high, Index scale, Index offset) override {
    const Index given = axis < 0 ? host_integer(inputs_[input]) : inputs_[input].shape[axis];
    const Index value = given > -kNoBound && given < kNoBound ? (given - offset) / scale : kNoBound + 1;
    if (value < low || value > high || value * scale + offset != given) {
      reject("input '", name(input), "' has ", axis < 0 ? "the value " : "size ", given,
             axis < 0 ? "" : concatenate(" on axis ", axis), ", expected ",
             low <= -kNoBound ? "any value" : concatenate(low * scale + offset),
             high >= kNoBound ? " or more" : concatenate(" to ", high * scale + offset),
             scale == 1 ? "" : concatenate(" in steps of ", scale));
    }
    result.sizes.push_back(value);
    return value;
  }

  void expect_input(int input, Sizes shape) override {
    const DLTensor& tensor = inputs_[input];
    const Index* wrong = std::mismatch(shape.begin(), shape.end(), tensor.shape).first;
    if (wrong == shape.end()) return;
    const auto axis = wrong - shape.begin();
    reject(
        "input '", name(input), "' has shape ", shape_text(tensor), ", expected ",
        shape_text(shape.begin(), shape.size()),
        entry_.inputs[input].shape[axis] < 0
            ? concatenate(": axis ", axis, " follows from another size")
            : concatenate(": axis ", axis,
                          " was fixed at export; to vary it, export with dynamic_shapes and an example of 2 or more"));
  }

  void require(bool condition, const char* reason) override {
    if (condition) return;
    std::string shapes;
    for (int i = 0; i < static_cast<int>(inputs_.size); ++i) {
      shapes +=
          concatenate(i == 0 ? "" : ", ", name(i), " ",
                      holds_size(entry_.inputs[i]) ? concatenate(host_integer(inputs_[i])) : shape_text(inputs_[i]));
    }
    reject("these inputs are not accepted (", shapes, "): ", reason);
  }

  void add_output(Sizes shape) override {
    require(std::all_of(shape.begin(), shape.end(), [](Index size) { return size >= 0; }),
            "an output would have a negative size");
    result.outputs.emplace_back(shape);
  }

  CallShapes result;

 private:
  const char* name(int input) const { return entry_.inputs[input].name; }

  const Entry& entry_;
  Span<DLTensor> inputs_;
};

}  // namespace

const Entry& entry_at(const Program& program, size_t position) {
  if (position >= program.entries.size)
    reject("there is no entry ", position, "; the model has ", program.entries.size);
  return program.entries[position];
}

void check_types(Span<DLTensor> tensors, Span<IngotTensorInfo> expected, const char* role) {
  if (tensors.size != expected.size) reject("got ", tensors.size, " ", role, "s, expected ", expected.size);
  if (tensors.size > 0 && tensors.data == nullptr) reject("the array of ", role, "s is null");
  for (size_t i = 0; i < tensors.size; ++i) {
    const DLTensor& tensor = tensors[i];
    const IngotTensorInfo& info = expected[i];
    if (tensor.dtype.code != info.dtype.code || tensor.dtype.bits != info.dtype.bits || tensor.dtype.lanes != 1) {
      reject(role, " '", info.name, "' has type ", dtype_text(tensor.dtype), ", expected ", dtype_text(info.dtype));
    }
    if (tensor.ndim != info.ndim) reject(role, " '", info.name, "' has rank ", tensor.ndim, ", expected ", info.ndim);
    if (tensor.ndim > 0 && tensor.shape == nullptr) reject(role, " '", info.name, "' has a null shape pointer");
    Index count = 1;
    for (int axis = 0; axis < tensor.ndim; ++axis) {
      if (tensor.shape[axis] < 0 || __builtin_mul_overflow(count, std::max<Index>(tensor.shape[axis], 1), &count) ||
          count > kMostElements) {
        reject(role, " '", info.name, "' has the impossible shape ", shape_text(tensor));
      }
    }
    if (info.on_host != 0 && (tensor.device.device_type != kDLCPU || tensor.data == nullptr)) {
      reject(role, " '", info.name, "' is a number, and must be given in host memory");
    }
  }
}

void describe_input_shapes(const Entry& entry, Span<DLTensor> inputs, std::vector<Index>& description) {
  description.clear();
  for (size_t i = 0; i < inputs.size; ++i) {
    for (int axis = 0; axis < inputs[i].ndim; ++axis) description.push_back(inputs[i].shape[axis]);
    if (holds_size(entry.inputs[i])) description.push_back(host_integer(inputs[i]));
  }
}

CallShapes resolve_shapes(const Entry& entry, Span<DLTensor> inputs) {
  InputShapes resolver(entry, inputs);
  entry.resolve_shapes(resolver);
  return std::move(resolver.result);
}

void check_memory(const Entry& entry, Span<DLTensor> inputs, Span<DLTensor> outputs, const CallShapes& shapes,
                  DLDevice device) {
  for (size_t i = 0; i < inputs.size; ++i) check_placement(inputs[i], entry.inputs[i], "input", device);
  for (size_t i = 0; i < outputs.size; ++i) {
    const char* name = entry.outputs[i].name;
    const std::vector<Index>& expected = shapes.outputs[i];
    if (!std::equal(expected.begin(), expected.end(), outputs[i].shape)) {
      reject("output '", name, "' has shape ", shape_text(outputs[i]), ", expected ",
             shape_text(expected.data(), expected.size()));
    }
    check_placement(outputs[i], entry.outputs[i], "output", device);
    for (size_t j = 0; j < inputs.size; ++j) {
      const bool in_place = entry.in_place_of.size > 0 && entry.in_place_of[i] == static_cast<int>(j) &&
                            address_of(outputs[i]) == address_of(inputs[j]);
      if (!in_place && overlap(outputs[i], inputs[j]))
        reject("output '", name, "' overlaps input '", entry.inputs[j].name, "'");
    }
    for (size_t j = 0; j < i; ++j) {
      if (overlap(outputs[i], outputs[j])) reject("output '", name, "' overlaps output '", entry.outputs[j].name, "'");
    }
  }
}

}  // namespace ingot_runtime

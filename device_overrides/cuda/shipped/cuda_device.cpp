#include <cstdlib>
#include <optional>
#include <string_view>

#include "cuda_graph.h"
#include "cuda_kernels.h"
#include "cuda_tensor_map.h"
#include "failure.h"

namespace ingot_runtime {
namespace cuda {
namespace {

int device_attribute(int device, int attribute) {
  int value = 0;
  INGOT_CUDA(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

// Jetson's GPUs share no cubins with any other.
bool is_tegra(long capability) { return capability == 87 || capability == 101 || capability == 110; }

// The toolkit records its release in what it compiles. A cubin needs a driver of that major version, and PTX one that
// is as new as the toolkit. Cubins from CUDA 12 may have no record, and need none.
void check_driver(const Program& program, const Variant& variant, bool is_ptx) {
  constexpr std::string_view kRecord = "Cuda compilation tools, release ";
  for (const Kernel& kernel : variant.kernels) {
    if (kernel.image_end == nullptr) continue;
    const auto* first = static_cast<const char*>(kernel.image);
    const std::string_view image(first, static_cast<size_t>(static_cast<const char*>(kernel.image_end) - first));
    const size_t record = image.find(kRecord);
    if (record == std::string_view::npos) continue;
    const std::string release(image.substr(record + kRecord.size(), 8));
    char* rest = nullptr;
    const int major = static_cast<int>(std::strtol(release.c_str(), &rest, 10)) * 1000;
    const int toolkit = major + (*rest == '.' ? static_cast<int>(std::strtol(rest + 1, nullptr, 10)) * 10 : 0);
    const int needed = is_ptx ? toolkit : major;
    if (driver().version >= needed) continue;
    fail(INGOT_NO_DEVICE, "the NVIDIA driver is too old: it supports CUDA ", version_text(driver().version), ", and ",
         program.name, " was compiled with CUDA ", version_text(toolkit), ", which needs ", version_text(needed),
         needed == 13000 ? " (driver 580)" : "", "; update the driver, or compile with an older nvcc");
  }
}

// A cubin runs on later minor versions of its major one, but an "a" cubin only on its own. PTX runs on any later GPU,
// and is the last resort.
const Variant& best_variant(const Program& program, int device) {
  const int capability = device_attribute(device, kCapabilityMajor) * 10 + device_attribute(device, kCapabilityMinor);
  const Variant* best = nullptr;
  long best_rank = 0;
  std::string targets;
  for (const Variant& variant : program.variants) {
    char* suffix = nullptr;
    const long built_for = std::strtol(std::strchr(variant.target, '_') + 1, &suffix, 10);
    const bool exact_only = *suffix == 'a' || is_tegra(built_for) || is_tegra(capability);
    const bool is_ptx = std::strstr(variant.target, "compute_") != nullptr;
    const bool in_family = exact_only ? built_for == capability : built_for / 10 == capability / 10;
    const bool runs = built_for <= capability && (is_ptx || in_family);
    const long rank = is_ptx ? 1 : built_for * 2 + (exact_only ? 1 : 0);
    if (runs && rank > best_rank) {
      best = &variant;
      best_rank = rank;
    }
    targets += concatenate(targets.empty() ? "" : ", ", variant.target);
  }
  if (best == nullptr)
    fail(INGOT_NO_DEVICE, program.name, " was built for ", targets, ", but this GPU is sm_", capability);
  check_driver(program, *best, best_rank == 1);
  return *best;
}

class CudaDevice final : public GpuDevice<Kernels> {
 public:
  CudaDevice(int device, const Program& program)
      : GpuDevice(best_variant(program, device)),
        multiprocessors_(device_attribute(device, kMultiprocessors)),
        context_(device) {
    const ContextScope scope(context_.get());
    const OutsideCaptures relaxed;
    load(device_attribute(device, kMostSharedPerBlock));
  }

  ~CudaDevice() override { unload(); }

  bool enter() override {
    Handle current = nullptr;
    INGOT_CUDA(cuCtxGetCurrent, &current);
    if (current != context_.get()) INGOT_CUDA(cuCtxPushCurrent, context_.get());
    return current != context_.get();
  }

  void leave() noexcept override { ContextScope::pop(); }

  bool bind_stream(Stream stream) override {
    // 0 and 1 name the current context's legacy stream, which cannot be captured.
    if (reinterpret_cast<uintptr_t>(stream) <= 1) return false;
    Handle context = nullptr;
    INGOT_CUDA(cuStreamGetCtx, stream, &context);
    if (context != context_.get()) reject("the stream is not in the primary context of the model's device");
    int status = 0;
    INGOT_CUDA(cuStreamIsCapturing, stream, &status);
    return status != 0;
  }

  bool can_launch(int kernel) override {
    return kernels().can_launch(kernel) && variant().kernels[kernel].together <= multiprocessors_;
  }

  bool capture_branches(const std::vector<Launch>& launches, Stream stream) override {
    if (driver().has_conditions) Capture(kernels(), launches, stream);
    return driver().has_conditions;
  }

  void encode(const TensorMap& map, void* address, void* encoded) override { encode_tensor_map(map, address, encoded); }

  void synchronize_all() override {
    const std::scoped_lock lock(capture_mutex());
    check(driver().cuCtxSynchronize(), "cuCtxSynchronize");
  }

 private:
  int multiprocessors_;
  PrimaryContext context_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Device> open_device(int ordinal, const Program& program) {
  int count = 0;
  INGOT_CUDA(cuDeviceGetCount, &count);
  if (ordinal < 0 || ordinal >= count) fail(INGOT_NO_DEVICE, "there is no GPU ", ordinal, "; the driver finds ", count);
  int device = 0;
  INGOT_CUDA(cuDeviceGet, &device, ordinal);
  return std::make_unique<cuda::CudaDevice>(device, program);
}

}  // namespace ingot_runtime

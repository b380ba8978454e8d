// The C API's own copies block and take pageable memory, so these go to the driver, in the context that the model uses.
#include "cuda_context.h"
#include "runtime/triton_server/copier.h"

namespace ingot_triton {
namespace {

namespace cuda = ingot_runtime::cuda;
using cuda::common_calls;

template <class Action>
auto translating_failure(Action action) {
  try {
    return action();
  } catch (const ingot_runtime::Failure& failure) {
    throw ingot_loader::Error(failure.status, failure.message);
  }
}

int device_of(int ordinal) {
  int device = 0;
  INGOT_CUDA(cuDeviceGet, &device, ordinal);
  return device;
}

class CudaCopier final : public Copier {
 public:
  explicit CudaCopier(int ordinal) : context_(device_of(ordinal)) {
    in_context([&] { stream_ = cuda::create_stream().release(); });
  }
  CudaCopier(const CudaCopier&) = delete;
  CudaCopier& operator=(const CudaCopier&) = delete;
  ~CudaCopier() override {
    ingot_runtime::ignoring_failure([&] { in_context([&] { common_calls().destroy_stream(stream_); }); });
  }

  void* stream() const override { return stream_; }
  bool reaches_gpu_memory() const override { return true; }

  std::shared_ptr<void> allocate_on_host(size_t bytes) override {
    void* memory = nullptr;
    in_context([&] { common_calls().allocate_on_host(&memory, bytes, cuda::kPortableAndMapped); });
    return {memory, [this](void* own) {
              ingot_runtime::ignoring_failure([&] { in_context([&] { common_calls().release_on_host(own); }); });
            }};
  }

  void to_device(void* to, const void* from, size_t bytes) override {
    in_context([&] { common_calls().copy_to_device(to, from, bytes, stream_); });
  }
  void to_host(void* to, const void* from, size_t bytes) override {
    in_context([&] { common_calls().copy_to_host(to, from, bytes, stream_); });
  }
  void on_device(void* to, const void* from, size_t bytes) override {
    in_context([&] { common_calls().copy(to, from, bytes, stream_); });
  }
  void wait() override {
    in_context([&] { common_calls().synchronize_stream(stream_); });
  }

 private:
  template <class Action>
  void in_context(Action action) const {
    translating_failure([&] {
      const cuda::ContextScope scope(context_.get());
      const cuda::OutsideCaptures relaxed;
      action();
    });
  }

  cuda::PrimaryContext context_;
  void* stream_ = nullptr;
};

}  // namespace

std::unique_ptr<Copier> make_cuda_copier(int device) {
  return translating_failure([&] { return std::make_unique<CudaCopier>(device); });
}

}  // namespace ingot_triton

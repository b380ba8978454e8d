#include "runtime/triton_server/copier.h"

namespace ingot_triton {
namespace {

class PlainCopier final : public Copier {
 public:
  explicit PlainCopier(const ingot_loader::Model& model) : model_(model) {}

  // HIP's name for the calling thread's own stream. The host target ignores it.
  void* stream() const override { return reinterpret_cast<void*>(2); }
  bool reaches_gpu_memory() const override { return false; }
  std::shared_ptr<void> allocate_on_host(size_t bytes) override { return std::shared_ptr<char[]>(new char[bytes]); }
  void to_device(void* to, const void* from, size_t bytes) override { model_.copy_to_device(to, from, bytes); }
  void to_host(void* to, const void* from, size_t bytes) override { model_.copy_to_host(to, from, bytes); }
  void on_device(void* /*to*/, const void* /*from*/, size_t /*bytes*/) override {
    throw std::logic_error("the C API has no copy within a device");
  }
  void wait() override {}

 private:
  const ingot_loader::Model& model_;
};

}  // namespace

std::unique_ptr<Copier> make_plain_copier(const ingot_loader::Model& model) {
  return std::make_unique<PlainCopier>(model);
}

}  // namespace ingot_triton

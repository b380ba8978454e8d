// The entry points that Triton Inference Server calls.
#include <map>
#include <mutex>

#include "runtime/triton_server/instance.h"

namespace ingot_triton {
namespace {

using server::check;
using server::reject;

std::filesystem::path version_folder(server::Model* model) {
  int artifact_type = 0;
  const char* folder = nullptr;
  uint64_t version = 0;
  check(server::TRITONBACKEND_ModelRepository(model, &artifact_type, &folder));
  check(server::TRITONBACKEND_ModelVersion(model, &version));
  return std::filesystem::path(folder) / std::to_string(version);
}

std::string read_config(server::Model* model) {
  server::Message* message = nullptr;
  check(server::TRITONBACKEND_ModelConfig(model, 1, &message));
  const std::shared_ptr<server::Message> owned(
      message, [](auto* own) { server::succeeded(server::TRITONSERVER_MessageDelete(own)); });
  const char* text = nullptr;
  size_t size = 0;
  check(server::TRITONSERVER_MessageSerializeToJson(message, &text, &size));
  return {text, size};
}

// One version of a model. Its instances on one device share one copy of the weights.
class ServedModel {
 public:
  explicit ServedModel(server::Model* handle)
      : library_(version_folder(handle)), settings_(read_settings(read_config(handle), library_)) {}

  std::unique_ptr<Instance> create_instance(server::Instance* handle) {
    server::InstanceKind kind = server::kOnCpu;
    int32_t device = 0;
    check(server::TRITONBACKEND_ModelInstanceKind(handle, &kind));
    // The server places instances on NVIDIA's GPUs only. A HIP bundle runs on the first AMD GPU that it can see.
    const bool is_placed = library_->device_type == kDLCUDA;
    if (kind != (is_placed ? server::kOnGpu : server::kOnCpu)) {
      reject(is_placed ? "a CUDA bundle needs instances of KIND_GPU"
                       : "a HIP or host bundle needs instances of KIND_CPU");
    }
    if (is_placed) check(server::TRITONBACKEND_ModelInstanceDeviceId(handle, &device));
    const std::scoped_lock lock(mutex_);
    return std::make_unique<Instance>(handle, by_device_.try_emplace(device, library_, device).first->second,
                                      settings_);
  }

 private:
  ingot_loader::Library library_;
  Settings settings_;
  std::mutex mutex_;
  std::map<int, ingot_loader::Model> by_device_;
};

ServedModel* state_of(server::Model* handle) {
  void* state = nullptr;
  check(server::TRITONBACKEND_ModelState(handle, &state));
  return static_cast<ServedModel*>(state);
}

Instance* state_of(server::Instance* handle) {
  void* state = nullptr;
  check(server::TRITONBACKEND_ModelInstanceState(handle, &state));
  return static_cast<Instance*>(state);
}

}  // namespace

extern "C" {

server::Error* TRITONBACKEND_Initialize(server::Backend* /*backend*/) {
  return server::guarded([] {
    uint32_t major = 0;
    uint32_t minor = 0;
    check(server::TRITONBACKEND_ApiVersion(&major, &minor));
    if (major == server::kMajorVersion && minor >= server::kOldestMinorVersion) return;
    reject("the server's backend API is " + std::to_string(major) + "." + std::to_string(minor) +
           ", and Ingot needs 1." + std::to_string(server::kOldestMinorVersion) + " or a later 1.x");
  });
}

server::Error* TRITONBACKEND_ModelInitialize(server::Model* handle) {
  return server::guarded([&] { check(server::TRITONBACKEND_ModelSetState(handle, new ServedModel(handle))); });
}

server::Error* TRITONBACKEND_ModelFinalize(server::Model* handle) {
  return server::guarded([&] { delete state_of(handle); });
}

server::Error* TRITONBACKEND_ModelInstanceInitialize(server::Instance* handle) {
  return server::guarded([&] {
    server::Model* model = nullptr;
    check(server::TRITONBACKEND_ModelInstanceModel(handle, &model));
    check(server::TRITONBACKEND_ModelInstanceSetState(handle, state_of(model)->create_instance(handle).release()));
  });
}

server::Error* TRITONBACKEND_ModelInstanceFinalize(server::Instance* handle) {
  return server::guarded([&] { delete state_of(handle); });
}

server::Error* TRITONBACKEND_ModelInstanceExecute(server::Instance* handle, server::Request** requests,
                                                  uint32_t count) {
  return server::guarded([&] { state_of(handle)->execute({requests, count}); });
}

}  // extern "C"

}  // namespace ingot_triton

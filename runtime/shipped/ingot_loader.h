// Opens any bundle by path, for C++17 programs that do not link a model's library. Failures throw ingot_loader::Error.
#pragma once

#include <dlfcn.h>
#include <sys/stat.h>

#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ingot.h"

namespace ingot_loader {

struct Error : std::runtime_error {
  Error(IngotStatus code, const std::string& message) : std::runtime_error(message), status(code) {}
  IngotStatus status;
};

// A model library, opened but not yet on a device. Copies share it.
class Library {
 public:
  // `path` is a bundle's folder, or the library in it.
  explicit Library(const std::filesystem::path& path) : file_(find_library(path)) {
    void* handle = dlopen(spelling_for_inode(file_).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) throw Error(INGOT_INVALID_ARGUMENT, dlerror());
    handle_.reset(handle, dlclose);
    const auto entry = reinterpret_cast<const IngotApi* (*)()>(dlsym(handle, "ingot_api"));
    if (entry == nullptr) throw Error(INGOT_INVALID_ARGUMENT, file_.string() + " is not an Ingot model library");
    api_ = entry();
  }

  const IngotApi* operator->() const { return api_; }
  // A library of version 1 has one, named "forward".
  std::vector<IngotEntryInfo> entries() const {
    if (api_->version >= 2) return {api_->entries, api_->entries + api_->entry_count};
    return {{"forward", api_->input_count, api_->inputs, api_->output_count, api_->outputs, 0}};
  }

  IngotEntryInfo entry(size_t position) const {
    return api_->version >= 2 && position < api_->entry_count ? api_->entries[position] : entries().at(position);
  }

  size_t find_entry(const std::string& name) const {
    const std::vector<IngotEntryInfo> all = entries();
    std::string names;
    for (size_t i = 0; i < all.size(); ++i) {
      if (name == all[i].name) return i;
      names += (i == 0 ? "" : ", ") + std::string(all[i].name);
    }
    throw Error(INGOT_INVALID_ARGUMENT, "there is no entry '" + name + "'; the model has: " + names);
  }

  std::vector<IngotTensorInfo> inputs(size_t entry = 0) const {
    const IngotEntryInfo info = entries().at(entry);
    return {info.inputs, info.inputs + info.input_count};
  }

  std::vector<IngotTensorInfo> outputs(size_t entry = 0) const {
    const IngotEntryInfo info = entries().at(entry);
    return {info.outputs, info.outputs + info.output_count};
  }

  // The table, for the calls that version 1 lacks.
  const IngotApi& version_2() const {
    if (api_->version < 2)
      throw Error(INGOT_INVALID_ARGUMENT, file_.string() + " is too old for this call; compile it again");
    return *api_;
  }

  // Null unless it was compiled from a language model's folder.
  const IngotGenerationInfo* generation() const { return api_->version >= 3 ? api_->generation : nullptr; }

  std::filesystem::path weights_path() const { return file_.parent_path() / "weights.safetensors"; }

  void check(IngotStatus status) const {
    if (status != INGOT_OK) throw Error(status, api_->last_error());
  }

  std::vector<std::vector<int64_t>> output_shapes(const std::vector<DLTensor>& inputs, size_t entry = 0) const {
    std::vector<std::vector<int64_t>> shapes;
    std::vector<DLTensor> tensors;
    for (const IngotTensorInfo& info : outputs(entry))
      tensors.push_back(
          {nullptr, {kDLCPU, 0}, info.ndim, info.dtype, shapes.emplace_back(info.ndim).data(), nullptr, 0});
    check(entry == 0 ? api_->output_shapes(inputs.data(), inputs.size(), tensors.data(), tensors.size())
                     : api_->entry_output_shapes(entry, inputs.data(), inputs.size(), tensors.data(), tensors.size()));
    return shapes;
  }

 private:
  // dlopen returns a loaded library of the same name, even if the file has since been replaced by another model's.
  // So the inode's bits are spelt into the path, as "./" and "/", which lead nowhere else.
  static std::string spelling_for_inode(const std::filesystem::path& file) {
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) return file.string();
    std::string path = file.parent_path().string() + "/";
    for (auto bits = status.st_ino; bits != 0; bits /= 2) path += bits % 2 != 0 ? "./" : "/";
    return path + file.filename().string();
  }

  static std::filesystem::path find_library(const std::filesystem::path& path) {
    if (!std::filesystem::is_directory(path)) return std::filesystem::absolute(path);
    std::vector<std::filesystem::path> found;
    for (const auto& entry : std::filesystem::directory_iterator(path)) {
      const std::filesystem::path& file = entry.path();
      const std::string stem = file.stem().string();
      const bool is_library = file.extension() == ".so" && stem.rfind("lib", 0) == 0;
      if (is_library && std::filesystem::exists(path / (stem.substr(3) + ".h"))) found.push_back(file);
    }
    if (found.size() != 1) {
      throw Error(INGOT_INVALID_ARGUMENT, path.string() + " must hold one built model library, libNAME.so");
    }
    return std::filesystem::absolute(found[0]);
  }

  std::filesystem::path file_;
  std::shared_ptr<void> handle_;
  const IngotApi* api_ = nullptr;
};

// A library's kernels and weights on one device. Copies share them, also between threads.
class Model {
 public:
  // With the bundle's own weights.
  explicit Model(const std::filesystem::path& path, int device = 0) : Model(Library(path), device) {}
  Model(const Library& library, int device) : Model(library, device, {library.weights_path().c_str(), nullptr, 0}) {}

  Model(const Library& library, int device, const IngotWeights& weights) : library_(library), device_(device) {
    IngotModel* model = nullptr;
    library_.check(library_->model_create(device, &weights, &model));
    model_.reset(model, [library](IngotModel* own) { library->model_destroy(own); });
  }

  const Library& library() const { return library_; }
  IngotModel* get() const { return model_.get(); }
  DLDevice device() const { return {library_->device_type, device_}; }

  void swap_weights(const IngotWeights& weights) const {
    library_.check(library_->model_swap_weights(get(), &weights));
  }
  void swap_weights(const std::filesystem::path& file) const { swap_weights(IngotWeights{file.c_str(), nullptr, 0}); }

  std::shared_ptr<void> allocate(size_t size) const {
    void* memory = nullptr;
    library_.check(library_->device_allocate(get(), size, &memory));
    return {memory, [model = *this](void* own) { model.library_->device_release(model.get(), own); }};
  }
  void copy_to_device(void* to, const void* from, size_t size) const {
    library_.check(library_->copy_to_device(get(), to, from, size));
  }
  void copy_to_host(void* to, const void* from, size_t size) const {
    library_.check(library_->copy_to_host(get(), to, from, size));
  }

 private:
  Library library_;
  int device_;
  std::shared_ptr<IngotModel> model_;
};

// For one thread and one stream at a time. It keeps its model alive.
class Runner {
 public:
  explicit Runner(const Model& model, const IngotAllocator* allocator = nullptr) : library_(model.library()) {
    library_.check(library_->runner_create(model.get(), allocator, &runner_));
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() { library_->runner_destroy(runner_); }

  IngotRunner* get() const { return runner_; }

  void run(const std::vector<DLTensor>& inputs, const std::vector<DLTensor>& outputs, void* stream = nullptr) {
    library_.check(library_->run(runner_, inputs.data(), inputs.size(), outputs.data(), outputs.size(), stream));
  }
  void run(size_t entry, const std::vector<DLTensor>& inputs, const std::vector<DLTensor>& outputs,
           void* stream = nullptr) {
    if (entry == 0) return run(inputs, outputs, stream);
    library_.check(library_.version_2().run_entry(runner_, entry, inputs.data(), inputs.size(), outputs.data(),
                                                  outputs.size(), stream));
  }

  // After `synchronize`: turns the shapes of the last run's outputs from their bounds into their real sizes.
  void real_shapes(std::vector<DLTensor>& outputs) {
    if (library_->version >= 2) library_.check(library_->runner_real_shapes(runner_, outputs.data(), outputs.size()));
  }

  void copy_state(const Runner& from, void* stream = nullptr) {
    if (from.library_.operator->() != library_.operator->())
      throw Error(INGOT_INVALID_ARGUMENT, "the two runners are of different models");
    library_.check(library_.version_2().runner_copy_state(runner_, from.runner_, stream));
  }

  std::string save_state(void* stream = nullptr) {
    std::string bytes(library_->state_bytes, '\0');
    library_.check(library_.version_2().runner_save_state(runner_, bytes.data(), bytes.size(), stream));
    return bytes;
  }

  void restore_state(std::string_view bytes, void* stream = nullptr) {
    library_.check(library_.version_2().runner_restore_state(runner_, bytes.data(), bytes.size(), stream));
  }

  void seed(uint64_t seed, void* stream = nullptr) {
    library_.check(library_.version_2().runner_seed(runner_, seed, stream));
  }

  void synchronize(void* stream = nullptr) { library_.check(library_->synchronize(runner_, stream)); }
  void reset(void* stream = nullptr) { library_.check(library_->runner_reset(runner_, stream)); }
  void release_captures() { library_.check(library_->runner_release_captures(runner_)); }

 private:
  Library library_;
  IngotRunner* runner_ = nullptr;
};

// A language model's requests, as one continuous batch. For one thread at a time. It keeps its model alive.
class Generator {
 public:
  explicit Generator(const Model& model, IngotGeneratorOptions options = {}) : library_(model.library()) {
    if (library_.generation() == nullptr)
      throw Error(INGOT_INVALID_ARGUMENT, "the library was not compiled from a language model's folder");
    options.size = sizeof options;
    library_.check(library_->generator_create(model.get(), &options, &generator_));
  }
  Generator(const Generator&) = delete;
  Generator& operator=(const Generator&) = delete;
  ~Generator() { library_->generator_destroy(generator_); }

  IngotGenerator* get() const { return generator_; }
  const IngotGenerationInfo& info() const { return *library_.generation(); }

  uint64_t add(const IngotRequest& request) {
    uint64_t id = 0;
    library_.check(library_->generator_add(generator_, &request, &id));
    return id;
  }
  void cancel(uint64_t id) { library_.check(library_->generator_cancel(generator_, id)); }
  void allow(uint64_t id, const uint32_t* allowed) {
    library_.check(library_->generator_allow(generator_, id, allowed));
  }

  // What the tokens point to lasts until the next step.
  std::vector<IngotToken> step() {
    const IngotToken* tokens = nullptr;
    size_t count = 0;
    library_.check(library_->generator_step(generator_, &tokens, &count));
    return {tokens, tokens + count};
  }

  IngotGeneratorStats stats() const {
    IngotGeneratorStats now{};
    now.size = sizeof now;
    library_.check(library_->generator_stats(generator_, &now));
    return now;
  }

  // Whether any request is still to finish.
  bool is_busy() const {
    const IngotGeneratorStats now = stats();
    return now.running + now.waiting > 0;
  }

 private:
  Library library_;
  IngotGenerator* generator_ = nullptr;
};

}  // namespace ingot_loader

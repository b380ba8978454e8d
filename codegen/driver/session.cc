#include "codegen/driver/session.h"

#include <algorithm>
#include <random>

#include "codegen/driver/manifest.h"
#include "codegen/graph/evaluate.h"
#include "codegen/support/error.h"
#include "codegen/support/safetensors.h"

namespace ingot {
namespace {

Path library_of(const Path& bundle) {
  const Path library = bundle / fmt::format("lib{}.so", read_manifest(bundle).at("name").get<std::string>());
  require(std::filesystem::exists(library), "{} is missing; build the bundle, or compile it without --no-build",
          library.string());
  return library;
}

DType from_dlpack(DLDataType type) { return dtype_from_dlpack(type.code, type.bits).value(); }

size_t bytes_of(const Tensor& tensor) { return byte_count(tensor.dtype, element_count(tensor.shape)); }

template <class T>
Bytes as_bytes(const std::vector<T>& values) {
  return Bytes(std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)));
}

}  // namespace

Session::Session(const Path& bundle, int device, const std::optional<std::string>& entry)
    : model_(library_of(bundle), device), runner_(model_) {
  use_entry(entry);
}

DLTensor Session::hold(Tensor tensor, bool on_host) {
  Held& held = *held_.emplace_back(std::make_unique<Held>(std::move(tensor)));
  const Tensor& host = held.host;
  if (!on_host) {
    held.device = model_.allocate(bytes_of(host));
    model_.copy_to_device(held.device.get(), host.bytes.data(), host.bytes.size());
  }
  return {on_host ? const_cast<char*>(host.bytes.data()) : held.device.get(),
          on_host ? DLDevice{kDLCPU, 0} : model_.device(),
          static_cast<int32_t>(host.shape.size()),
          {static_cast<uint8_t>(info(host.dtype).dlpack_code), static_cast<uint8_t>(info(host.dtype).bits), 1},
          held.host.shape.data(),
          nullptr,
          0};
}

void Session::set_inputs(const NamedTensors& tensors) {
  const ingot_loader::Library& library = model_.library();
  held_.clear();
  inputs_.clear();
  outputs_.clear();
  for (const IngotTensorInfo& input : library.inputs(entry_)) {
    require(tensors.contains(input.name), "the input '{}' is missing; the file has: {}", input.name,
            join(tensors, ", ", [](const auto& entry) { return entry.first; }));
    const Tensor& tensor = tensors.at(input.name);
    require_known_type(input.name, tensor);
    inputs_.push_back(hold(tensor, input.on_host != 0));
  }
  const std::vector<std::vector<int64_t>> shapes = library.output_shapes(inputs_, entry_);
  for (size_t i = 0; i < shapes.size(); ++i)
    outputs_.push_back(hold({from_dlpack(library.outputs(entry_)[i].dtype), shapes[i], {}}, false));
}

NamedTensors Session::outputs() {
  std::vector<Tensor> results;
  std::vector<DLTensor> real = outputs_;
  results.reserve(real.size());
  for (size_t i = 0; i < real.size(); ++i)
    real[i].shape = results.emplace_back(held_[inputs_.size() + i]->host).shape.data();
  runner_.real_shapes(real);
  NamedTensors tensors;
  for (size_t i = 0; i < real.size(); ++i)
    tensors[model_.library().outputs(entry_)[i].name] = read(results[i], real[i].data);
  return tensors;
}

Tensor Session::read(Tensor like, const void* address) const {
  std::string bytes(bytes_of(like), '\0');
  model_.copy_to_host(bytes.data(), address, bytes.size());
  like.bytes = Bytes(std::move(bytes));
  return like;
}

void Session::run_observed(const std::function<void(size_t, void* const*)>& observer) {
  // An exception must not pass through the library, so it waits here.
  struct Context {
    const std::function<void(size_t, void* const*)>& observer;
    std::exception_ptr failure;
  } context{observer, nullptr};
  const IngotObserver forward = [](void* given, size_t launch, void* const* addresses) {
    Context& own = *static_cast<Context*>(given);
    try {
      if (!own.failure) own.observer(launch, addresses);
    } catch (...) {
      own.failure = std::current_exception();
    }
  };
  const ingot_loader::Library& library = model_.library();
  library.check(library->runner_observe(runner_.get(), forward, &context));
  const std::shared_ptr<IngotRunner> observed(
      runner_.get(), [&](IngotRunner* own) { library->runner_observe(own, nullptr, nullptr); });
  enqueue();
  if (context.failure) std::rethrow_exception(context.failure);
  synchronize();
}

std::optional<std::vector<double>> Session::time_launches(size_t count) {
  const ingot_loader::Library& library = model_.library();
  if (library->version < 2) return std::nullopt;
  std::vector<double> microseconds(count);
  library.check(library->run_timed(runner_.get(), entry_, inputs_.data(), inputs_.size(), outputs_.data(),
                                   outputs_.size(), nullptr, microseconds.data(), count));
  return microseconds;
}

NamedTensors Session::run(const NamedTensors& inputs) {
  set_inputs(inputs);
  enqueue();
  synchronize();
  return outputs();
}

NamedTensors example_inputs(const Path& bundle, const std::optional<std::string>& entry) {
  // A larger tensor repeats them. It is a prime, so that rows still differ.
  constexpr int64_t kMostDrawn = 1'000'003;
  const Json manifest = read_manifest(bundle, entry);
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): timings should repeat.
  std::normal_distribution<float> normal;
  NamedTensors tensors;
  for (const Json& input : manifest.at("inputs")) {
    const DType dtype = parse_dtype(input.at("dtype").get<std::string>()).value_or(DType::kF32);
    const std::vector<int64_t> shape = input.at("example_shape");
    const int64_t count = element_count(shape);
    std::vector<float> values(std::min(count, kMostDrawn), dtype == DType::kBool ? 1 : 0);
    if (is_float(dtype)) std::ranges::generate(values, [&] { return normal(random); });
    const Bytes drawn = evaluate_cast({DType::kF32, {std::ssize(values)}, as_bytes(values)}, dtype).bytes;
    const size_t size = byte_count(dtype, count);
    std::string bytes;
    bytes.reserve(size);
    while (bytes.size() < size) bytes += drawn.view().substr(0, size - bytes.size());
    tensors[input.at("name")] = {dtype, shape, Bytes(std::move(bytes))};
  }
  for (const Json& size : manifest.at("sizes")) {
    if (size.at("axis") >= 0) continue;
    tensors[manifest.at("inputs").at(size.at("input").get<size_t>()).at("name")].bytes =
        as_bytes(std::vector{size.at("example").get<int64_t>()});
  }
  return tensors;
}

}  // namespace ingot

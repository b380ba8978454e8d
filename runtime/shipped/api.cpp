// The C API of models and runners.
#include <algorithm>
#include <cstdio>

#include "api_boundary.h"
#include "runner.h"

namespace ingot_runtime {
namespace {

// A plain array, since a thread-local with a destructor would stop the library from unloading.
thread_local char last_message[2048];

Runner& runner_of(IngotRunner* handle) { return required(reinterpret_cast<Runner*>(handle), "the runner"); }

template <class Action>
IngotStatus on_device(IngotModel* model, Action action) noexcept {
  return guarded([&] {
    Device& device = *model_of(model)->device();
    const DeviceGuard guard(device);
    action(device);
  });
}

void write_output_shapes(const Entry& entry, Span<DLTensor> inputs, DLTensor* outputs, size_t count) {
  const Span<IngotTensorInfo> expected = entry.outputs;
  check_types(inputs, entry.inputs, "input");
  if (count != expected.size) reject("got ", count, " outputs, expected ", expected.size);
  const CallShapes shapes = resolve_shapes(entry, inputs);
  for (size_t i = 0; i < count; ++i) {
    DLTensor& output = (&required(outputs, "the array of outputs"))[i];
    output.dtype = expected[i].dtype;
    output.ndim = expected[i].ndim;
    if (output.ndim > 0)
      std::copy_n(shapes.outputs[i].begin(), output.ndim, &required(output.shape, "an output's shape"));
  }
}

void add_lifetime_calls(IngotApi& table) {
  table.model_swap_weights = [](IngotModel* model, const IngotWeights* weights) {
    return guarded([&] { model_of(model)->swap_weights(weights); });
  };
  table.model_destroy = [](IngotModel* model) { delete reinterpret_cast<SharedModel*>(model); };
  table.runner_create = [](IngotModel* model, const IngotAllocator* allocator, IngotRunner** runner) {
    return guarded([&] {
      required(runner, "the place for the runner") = nullptr;
      *runner = reinterpret_cast<IngotRunner*>(new Runner(model_of(model), allocator));
    });
  };
  table.runner_destroy = [](IngotRunner* runner) { delete reinterpret_cast<Runner*>(runner); };
}

void add_run_calls(IngotApi& table) {
  table.runner_reset = [](IngotRunner* runner, void* stream) {
    return guarded([&] { runner_of(runner).reset(stream); });
  };
  table.runner_release_captures = [](IngotRunner* runner) {
    return guarded([&] { runner_of(runner).release_captures(); });
  };
  table.runner_limit_launches = [](IngotRunner* runner, size_t count) {
    return guarded([&] { runner_of(runner).limit_launches(count); });
  };
  table.runner_observe = [](IngotRunner* runner, IngotObserver observer, void* context) {
    return guarded([&] { runner_of(runner).observe(observer, context); });
  };
  table.run = [](IngotRunner* runner, const DLTensor* inputs, size_t input_count, const DLTensor* outputs,
                 size_t output_count, void* stream) {
    return guarded([&] { runner_of(runner).run(0, {inputs, input_count}, {outputs, output_count}, stream); });
  };
  table.run_entry = [](IngotRunner* runner, size_t entry, const DLTensor* inputs, size_t input_count,
                       const DLTensor* outputs, size_t output_count, void* stream) {
    return guarded([&] { runner_of(runner).run(entry, {inputs, input_count}, {outputs, output_count}, stream); });
  };
  table.runner_real_shapes = [](IngotRunner* runner, DLTensor* outputs, size_t output_count) {
    return guarded([&] { runner_of(runner).write_real_shapes(outputs, output_count); });
  };
  table.run_timed = [](IngotRunner* runner, size_t entry, const DLTensor* inputs, size_t input_count,
                       const DLTensor* outputs, size_t output_count, void* stream, double* microseconds, size_t count) {
    return guarded([&] {
      std::vector<double> times;
      runner_of(runner).run(entry, {inputs, input_count}, {outputs, output_count}, stream, &times);
      times.resize(count);
      if (count > 0) std::copy(times.begin(), times.end(), &required(microseconds, "the array of times"));
    });
  };
  table.synchronize = [](IngotRunner* runner, void* stream) {
    return guarded([&] { runner_of(runner).synchronize(stream); });
  };
}

void add_state_calls(IngotApi& table) {
  table.runner_copy_state = [](IngotRunner* to, IngotRunner* from, void* stream) {
    return guarded([&] { runner_of(to).copy_state(runner_of(from), stream); });
  };
  table.runner_save_state = [](IngotRunner* runner, void* bytes, size_t size, void* stream) {
    return guarded([&] { runner_of(runner).save_state(bytes, size, stream); });
  };
  table.runner_restore_state = [](IngotRunner* runner, const void* bytes, size_t size, void* stream) {
    return guarded([&] { runner_of(runner).restore_state(bytes, size, stream); });
  };
  table.runner_seed = [](IngotRunner* runner, uint64_t seed, void* stream) {
    return guarded([&] { runner_of(runner).seed(seed, stream); });
  };
}

void add_memory_calls(IngotApi& table) {
  table.device_allocate = [](IngotModel* model, size_t size, void** memory) {
    return on_device(model, [&](Device& device) {
      required(memory, "the place for the address") = nullptr;
      if (size > 0) *memory = device.allocate(size);
    });
  };
  table.device_release = [](IngotModel* model, void* memory) {
    return on_device(model, [&](Device& device) {
      if (memory != nullptr) device.release(memory);
    });
  };
  table.copy_to_device = [](IngotModel* model, void* to, const void* from, size_t size) {
    return on_device(model, [&](Device& device) {
      if (size > 0 && (to == nullptr || from == nullptr)) reject("a copy has a null address");
      if (size > 0) device.copy_to_device(to, from, size);
    });
  };
  table.copy_to_host = [](IngotModel* model, void* to, const void* from, size_t size) {
    return on_device(model, [&](Device& device) {
      if (size > 0 && (to == nullptr || from == nullptr)) reject("a copy has a null address");
      if (size > 0) device.copy_to_host(to, from, size);
    });
  };
}

void add_refusing_generator_calls(IngotApi& table) {
  const auto refuse = [](auto... /*arguments*/) {
    return report(INGOT_INVALID_ARGUMENT, "the library was not compiled from a language model's folder");
  };
  table.generator_create = refuse;
  table.generator_destroy = [](IngotGenerator* /*generator*/) {};
  table.generator_add = refuse;
  table.generator_cancel = refuse;
  table.generator_allow = refuse;
  table.generator_step = refuse;
  table.generator_stats = refuse;
}

}  // namespace

IngotStatus report(IngotStatus status, const char* message) {
  std::snprintf(last_message, sizeof last_message, "%s", message);
  return status;
}

IngotStatus create_model(const Program& program, int32_t device, const IngotWeights* weights, IngotModel** model) {
  return guarded([&] {
    required(model, "the place for the model") = nullptr;
    *model = reinterpret_cast<IngotModel*>(new SharedModel(std::make_shared<Model>(program, device, weights)));
  });
}

IngotStatus find_output_shapes(const Program& program, size_t entry, Span<DLTensor> inputs, DLTensor* outputs,
                               size_t output_count) {
  return guarded([&] { write_output_shapes(entry_at(program, entry), inputs, outputs, output_count); });
}

IngotApi table_for(const Program& program) {
  const Entry& first = program.entries[0];
  IngotApi table{};  // NOLINT(bugprone-invalid-enum-default-initialization): every member is set below.
  table.version = INGOT_API_VERSION;
  table.name = program.name;
  table.device_type = program.device_type;
  table.input_count = first.inputs.size;
  table.inputs = first.inputs.data;
  table.output_count = first.outputs.size;
  table.outputs = first.outputs.data;
  table.state_bytes = static_cast<size_t>(program.state_bytes);
  table.last_error = []() -> const char* { return last_message; };
  add_lifetime_calls(table);
  add_run_calls(table);
  add_memory_calls(table);
  add_state_calls(table);
  table.entry_count = program.entry_infos.size;
  table.entries = program.entry_infos.data;
  add_refusing_generator_calls(table);
  if (program.generation != nullptr) {
    table.generation = &program.generation->info;
    program.generation->add_calls(table);
  }
  return table;
}

}  // namespace ingot_runtime

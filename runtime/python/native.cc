// The module ingot._native: ingot_loader.h as functions on capsules. ingot/_native.pyi has their signatures.
#include "runtime/python/generator.h"
#include "runtime/python/guarded.h"
#include "runtime/python/tensors.h"

#include "ingot_loader.h"

namespace ingot_python {
namespace {

using ingot_loader::Library;
using ingot_loader::Model;
using Memory = std::shared_ptr<void>;
using Address = unsigned long long;

struct BoundRunner {
  explicit BoundRunner(const Model& model) : library(model.library()), runner(model) {}
  Library library;
  ingot_loader::Runner runner;
};

void* pointer(Address address) { return reinterpret_cast<void*>(address); }

Object describe(const std::vector<IngotTensorInfo>& tensors) {
  return make_tuple(tensors.size(), [&](size_t i) {
    const IngotTensorInfo& info = tensors[i];
    const Object shape = integers(info.shape, static_cast<size_t>(info.ndim));
    return own(Py_BuildValue("siiOii", info.name, info.dtype.code, info.dtype.bits, shape.get(), info.alignment,
                             info.on_host));
  });
}

IngotWeights weights_from(PyObject* source, bool is_path) {
  const char* bytes = checked(PyBytes_AsString(source));
  return is_path ? IngotWeights{bytes, nullptr, 0}
                 : IngotWeights{nullptr, bytes, static_cast<size_t>(PyBytes_Size(source))};
}

Object open_library(PyObject* arguments) {
  const char* path = nullptr;
  unpack(arguments, "y", &path);
  auto opened = std::make_unique<Library>(path);
  const Library library = *opened;
  const Object entries = make_tuple(library.entries().size(), [&](size_t i) {
    return own(Py_BuildValue("sOO", library.entry(i).name, describe(library.inputs(i)).get(),
                             describe(library.outputs(i)).get()));
  });
  return own(Py_BuildValue("OsinOy", wrap(std::move(opened)).get(), library->name, library->device_type,
                           static_cast<Py_ssize_t>(library->state_bytes), entries.get(),
                           library.weights_path().c_str()));
}

Object create_model(PyObject* arguments) {
  PyObject *library = nullptr, *source = nullptr;
  int device = 0, is_path = 0;
  unpack(arguments, "OiSp", &library, &device, &source, &is_path);
  const Library& opened = unwrap<Library>(library);
  const IngotWeights weights = weights_from(source, is_path != 0);
  std::unique_ptr<Model> model;
  without_gil([&] { model = std::make_unique<Model>(opened, device, weights); });
  return wrap(std::move(model));
}

Object swap_weights(PyObject* arguments) {
  PyObject *model = nullptr, *source = nullptr;
  int is_path = 0;
  unpack(arguments, "OSp", &model, &source, &is_path);
  without_gil(
      [&own = unwrap<Model>(model), weights = weights_from(source, is_path != 0)] { own.swap_weights(weights); });
  return none();
}

Object create_runner(PyObject* model) {
  std::unique_ptr<BoundRunner> runner;
  without_gil([&runner, &own = unwrap<Model>(model)] { runner = std::make_unique<BoundRunner>(own); });
  return wrap(std::move(runner));
}

Object output_shapes(PyObject* arguments) {
  PyObject *handle = nullptr, *list = nullptr;
  Py_ssize_t position = 0;
  unpack(arguments, "OnO!", &handle, &position, &PyList_Type, &list);
  const Library& library = unwrap<Library>(handle);
  const IngotEntryInfo entry = library.entry(position);
  const auto shapes =
      library.output_shapes(TensorList(list, entry.inputs, entry.input_count, false).tensors(), position);
  return make_tuple(shapes.size(), [&](size_t i) { return integers(shapes[i].data(), shapes[i].size()); });
}

// Where an output's size depends on data, it waits, and gives the real shapes.
Object run(PyObject* arguments) {
  PyObject *handle = nullptr, *input_list = nullptr, *output_list = nullptr;
  Py_ssize_t position = 0;
  Address stream = 0;
  unpack(arguments, "OnO!O!K", &handle, &position, &PyList_Type, &input_list, &PyList_Type, &output_list, &stream);
  BoundRunner& bound = unwrap<BoundRunner>(handle);
  const IngotEntryInfo entry = bound.library.entry(position);
  const TensorList inputs(input_list, entry.inputs, entry.input_count, false);
  const TensorList outputs(output_list, entry.outputs, entry.output_count, true);
  without_gil([&] { bound.runner.run(position, inputs.tensors(), outputs.tensors(), pointer(stream)); });
  if (entry.has_counted_outputs == 0) return none();
  std::vector<DLTensor> real = outputs.tensors();
  without_gil([&] { bound.runner.synchronize(pointer(stream)); });
  bound.runner.real_shapes(real);
  return make_tuple(real.size(), [&](size_t i) { return integers(real[i].shape, static_cast<size_t>(real[i].ndim)); });
}

Object copy_state(PyObject* arguments) {
  PyObject *to = nullptr, *from = nullptr;
  Address stream = 0;
  unpack(arguments, "OOK", &to, &from, &stream);
  without_gil([stream, &own = unwrap<BoundRunner>(to), &other = unwrap<BoundRunner>(from)] {
    own.runner.copy_state(other.runner, pointer(stream));
  });
  return none();
}

Object save_state(PyObject* handle) {
  std::string bytes;
  without_gil([&bytes, &bound = unwrap<BoundRunner>(handle)] { bytes = bound.runner.save_state(); });
  return own(PyBytes_FromStringAndSize(bytes.data(), static_cast<Py_ssize_t>(bytes.size())));
}

Object restore_state(PyObject* arguments) {
  PyObject* handle = nullptr;
  const char* bytes = nullptr;
  Py_ssize_t size = 0;
  unpack(arguments, "Oy#", &handle, &bytes, &size);
  without_gil(
      [=, &bound = unwrap<BoundRunner>(handle)] { bound.runner.restore_state({bytes, static_cast<size_t>(size)}); });
  return none();
}

Object seed(PyObject* arguments) {
  PyObject* handle = nullptr;
  unsigned long long value = 0;
  unpack(arguments, "OK", &handle, &value);
  without_gil([value, &bound = unwrap<BoundRunner>(handle)] { bound.runner.seed(value); });
  return none();
}

template <void (ingot_loader::Runner::*Call)(void*)>
Object on_stream(PyObject* arguments) {
  PyObject* handle = nullptr;
  Address stream = 0;
  unpack(arguments, "OK", &handle, &stream);
  without_gil([stream, &bound = unwrap<BoundRunner>(handle)] { (bound.runner.*Call)(pointer(stream)); });
  return none();
}

Object release_captures(PyObject* handle) {
  without_gil([&bound = unwrap<BoundRunner>(handle)] { bound.runner.release_captures(); });
  return none();
}

Object allocate(PyObject* arguments) {
  PyObject* model = nullptr;
  Py_ssize_t size = 0;
  unpack(arguments, "On", &model, &size);
  Memory memory;
  without_gil([&memory, size, &own = unwrap<Model>(model)] { memory = own.allocate(static_cast<size_t>(size)); });
  return own(
      Py_BuildValue("OK", wrap(std::make_unique<Memory>(memory)).get(), reinterpret_cast<Address>(memory.get())));
}

template <void (Model::*Copy)(void*, const void*, size_t) const>
Object copy(PyObject* arguments) {
  PyObject* model = nullptr;
  Address to = 0, from = 0;
  Py_ssize_t size = 0;
  unpack(arguments, "OKKn", &model, &to, &from, &size);
  without_gil([=, &own = unwrap<Model>(model)] { (own.*Copy)(pointer(to), pointer(from), static_cast<size_t>(size)); });
  return none();
}

Object to_dlpack(PyObject* arguments) {
  PyObject *description = nullptr, *memory = nullptr;
  unpack(arguments, "O!O", &PyTuple_Type, &description, &memory);
  return export_tensor(description, unwrap<Memory>(memory));
}

PyMethodDef functions[] = {
    {"open_library", guarded<open_library>, METH_VARARGS},
    {"create_model", guarded<create_model>, METH_VARARGS},
    {"swap_weights", guarded<swap_weights>, METH_VARARGS},
    {"create_runner", guarded<create_runner>, METH_O},
    {"output_shapes", guarded<output_shapes>, METH_VARARGS},
    {"run", guarded<run>, METH_VARARGS},
    {"copy_state", guarded<copy_state>, METH_VARARGS},
    {"save_state", guarded<save_state>, METH_O},
    {"restore_state", guarded<restore_state>, METH_VARARGS},
    {"seed", guarded<seed>, METH_VARARGS},
    {"synchronize", guarded<on_stream<&ingot_loader::Runner::synchronize>>, METH_VARARGS},
    {"reset", guarded<on_stream<&ingot_loader::Runner::reset>>, METH_VARARGS},
    {"release_captures", guarded<release_captures>, METH_O},
    {"allocate", guarded<allocate>, METH_VARARGS},
    {"copy_to_device", guarded<copy<&Model::copy_to_device>>, METH_VARARGS},
    {"copy_to_host", guarded<copy<&Model::copy_to_host>>, METH_VARARGS},
    {"to_dlpack", guarded<to_dlpack>, METH_VARARGS},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ingot._native", nullptr, -1, functions};

}  // namespace
}  // namespace ingot_python

PyMODINIT_FUNC PyInit__native() {
  ingot_python::Object module(PyModule_Create(&ingot_python::definition));
  if (!module || PyModule_AddFunctions(module.get(), ingot_python::generator_functions()) != 0) return nullptr;
  return module.release();
}

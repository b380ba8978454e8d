// Turns C++ exceptions into Python's, at the edge of the module.
#pragma once

#include "runtime/python/objects.h"

#include "ingot_loader.h"

namespace ingot_python {

inline void set_error(IngotStatus status, const char* message) {
  const Object errors(PyImport_ImportModule("ingot._errors"));
  const Object error(errors ? PyObject_CallMethod(errors.get(), "for_status", "iy", status, message) : nullptr);
  if (error) PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
}

template <Object (*Function)(PyObject*)>
PyObject* guarded(PyObject* /*module*/, PyObject* arguments) {
  try {
    return Function(arguments).release();
  } catch (const PythonError&) {
    return nullptr;
  } catch (const ingot_loader::Error& error) {
    set_error(error.status, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(INGOT_INTERNAL_ERROR, error.what());
  }
  return nullptr;
}

}  // namespace ingot_python

#pragma once

#include "runtime/python/objects.h"

namespace ingot_python {

// The module's functions for language models.
PyMethodDef* generator_functions();

}  // namespace ingot_python

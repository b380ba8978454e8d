#include "codegen/frontends/onnx/import.h"
#include "tests/fuzz/fuzz.h"

void read_input(const std::string& input) { verify(ingot::import_onnx(ingot::Bytes(input), "/nonexistent").graph); }

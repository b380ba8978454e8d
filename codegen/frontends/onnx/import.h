#pragma once

#include "codegen/frontends/imported_model.h"
#include "codegen/shape/parse.h"
#include "codegen/support/safetensors.h"

namespace ingot {

// By its name, or else by its first bytes.
bool is_onnx(const Path& path, const Bytes& file);

// External data is looked for in `folder`. `sizes` bounds or fixes named dimensions.
ImportedModel import_onnx(const Bytes& file, const Path& folder, const SizeRanges& sizes = {},
                          OperatorClaims* claims = nullptr);

NamedTensors onnx_initializers(const Bytes& file, const Path& folder);

}  // namespace ingot

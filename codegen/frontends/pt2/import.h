#pragma once

#include <functional>

#include "codegen/frontends/imported_model.h"
#include "codegen/graph/build.h"

namespace ingot {

// Gives a stored tensor that is kept outside the archive, by its name, type and shape, or else nothing.
using OutsideWeights = std::function<std::optional<Value>(Graph&, const std::string&, DType, const Shape&)>;

// Reads the archive that torch.export.save wrote. One error lists everything in it that is not supported.
ImportedModel import_pt2(const Bytes& file, OperatorClaims* claims = nullptr, const OutsideWeights& outside = {});

}  // namespace ingot

#pragma once

#include "codegen/frontends/imported_model.h"

namespace ingot {

// Reads the archive that torch.export.save wrote. One error lists everything in it that is not supported.
ImportedModel import_pt2(const Bytes& file, OperatorClaims* claims = nullptr);

}  // namespace ingot

#pragma once

#include "codegen/graph/build.h"

namespace ingot {

// What leaves a value unchanged when combined with it.
Scalar identity_of(Combine combine, DType dtype);

// Such rows are reduced in stretches first, so that every multiprocessor has work.
bool has_few_long_rows(Value x, const Axes& axes);

// Those of the axes that lie further out in memory than one that is kept, unless the rest form long runs. They are best
// reduced first, with neighbouring threads on neighbouring results.
Axes outer_axes(Value x, const Axes& axes);

}  // namespace ingot

// Fourier transforms, as matrix products. A signal is [..., length, parts], with one part if it is real, or two.
#pragma once

#include "codegen/graph/build.h"

namespace ingot {

// The first `outputs` terms of the unscaled transform of `length` points. The signal is cut or padded to that length.
Value fourier_transform(Value signal, Expr length, Expr outputs, bool inverse);

// The real signal [..., length] of which this is the first half of the spectrum, unscaled.
Value from_half_spectrum(Value spectrum, Expr length, bool inverse);

// Adds up frames[..., count, width] that start `hop` apart.
Value overlap_add(Value frames, int64_t hop);

}  // namespace ingot

// A product of very few rows streams its weights, and does the small kernel before it, such as a norm, by itself.
#pragma once

#include "codegen/executors/fusion.h"

namespace ingot {

// For the product that is group `position`: up to how many rows it streams, or 0.
int streamed_rows(const Lowering& lowering, const Claims& claims, const Fusion& fusion, size_t position);

// Up to how many rows it also does the work of the group before it, or 0.
int folded_rows(const Lowering& lowering, const Claims& claims, const Fusion& fusion, size_t position);

}  // namespace ingot

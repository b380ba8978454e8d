// Where a smaller tensor's elements lie within a larger one, and what fills the rest.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ingot.h"

namespace ingot_triton {

using Shape = std::vector<int64_t>;

// The bytes of one element, from a number's text.
std::string element_of(const std::string& number, DLDataType type);

// `part` starts at `first_row` of `whole`, and at 0 on every other axis. Visits, in the part's order, each stretch of
// it that is dense in the whole too, with its offset there and its size, in bytes.
void for_each_stretch(const Shape& part, const Shape& whole, int64_t first_row, size_t element_bytes,
                      const std::function<void(size_t, size_t)>& visit);

}  // namespace ingot_triton

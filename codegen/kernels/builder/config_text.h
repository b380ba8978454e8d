// The text of a struct of constants, as the kernel templates take.
#pragma once

#include <set>
#include <string>
#include <variant>
#include <vector>

#include "codegen/support/dtype.h"

namespace ingot {

std::string config_struct(DType element, const std::vector<std::pair<std::string, std::variant<int, bool>>>& constants,
                          const std::vector<std::pair<std::string, DType>>& more_types = {});

// Defines wgmma for products of these widths.
std::string wgmma_widths(const std::set<int>& widths);

// This one can stand inside a kernel, since host kernels share one translation unit.
std::string local_config(DType element, const std::vector<std::pair<std::string, int>>& constants,
                         std::string_view name = "Config");

}  // namespace ingot

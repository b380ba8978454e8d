#include "codegen/user_kernels/plan_file/plan_file.h"
#include "tests/fuzz/fuzz.h"

void read_input(const std::string& input) { ingot::parse_plan(input, "plan.toml"); }

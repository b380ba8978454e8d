#include "codegen/user_kernels/binaries/code_object.h"

#include "tests/fuzz/fuzz.h"

void read_input(const std::string& input) {
  std::vector<ingot::CodeObject> objects;
  for (const std::string& bytes : ingot::code_objects_in(input)) objects.push_back(ingot::parse_code_object(bytes));
  ingot::best_code_object(objects, "gfx942");
}

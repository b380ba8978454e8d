#include "codegen/frontends/pt2/archive.h"

#include "tests/fuzz/fuzz.h"

void read_input(const std::string& input) {
  const ingot::Bytes file(input);
  try {
    ingot::Pt2Archive archive(file);
    archive.stored("weight");
  } catch (const ingot::Json::exception&) {  // NOLINT(bugprone-empty-catch): import_pt2 makes it a UserError.
  }
}

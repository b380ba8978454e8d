#include "codegen/cli/commands.h"
#include "codegen/support/error.h"
#include "codegen/support/text.h"

namespace ingot {

void compare_command(const CompareOptions& options) {
  const Comparison result = compare(options);
  for (const Difference& output : result.outputs) fmt::print("{:9.2g}  {}\n", output.size, to_comment(output.tensor));
  if (!result.first) {
    return fmt::print("The outputs agree within {}. {} values inside were compared too.\n", result.tolerance,
                      result.compared);
  }
  const Difference& first = *result.first;
  fmt::print(
      "They first part in the layer {}: '{}' differs by {:.2g}, and its element {} is {:.7g} in {} but {:.7g} in {}.\n",
      to_comment(first.layer), to_comment(first.tensor), first.size, first.element, first.values[0], options.first,
      first.values[1], options.second);
  fail("the outputs differ by more than {}", result.tolerance);
}

}  // namespace ingot

#include "codegen/cli/commands.h"

#include "codegen/driver/pipeline.h"
#include "codegen/support/text.h"

namespace ingot {

void compile_command(const CompileOptions& options) {
  const Translation translation = translate(options.inputs, options.model, {options.nvcc});
  const BuildSummary summary =
      write_bundle(translation, options.output, {options.nvcc}, !options.no_build, !options.no_weights);
  const Bundle& bundle = translation.bundle;
  fmt::print("{}: {} for {}, {} kernels, {} of weights; {}\n", options.output,
             options.no_build ? "sources" : "lib" + bundle.name + ".so",
             join(bundle.plans(), ", ", [](const Plan& plan) { return plan.target.name; }), summary.kernels,
             human_bytes(bundle.weights.device_bytes),
             summary.compiled == 0 ? "nothing to compile" : fmt::format("compiled {} files", summary.compiled));
  const Tuning& tuning = translation.tuning;
  if (options.model.tuning && !tuning.measured.empty())
    fmt::print("{}: followed for {} of its {} problems\n", *options.model.tuning, tuning.followed.size(),
               tuning.measured.size());
}

}  // namespace ingot

// A plan's memset and copy are kernels, so that they are recorded, patched and timed like any other launch.
#include "codegen/support/text.h"
#include "codegen/user_kernels/launches/steps.h"
#include "device_overrides/overrides.h"

namespace ingot {
namespace {

constexpr int kThreads = 256;

Launch launch_over(Plan& plan, BufferId buffer, const std::string& name, const std::string& parameters,
                   const std::string& call) {
  constexpr int kBlocksPerMultiprocessor = 16;
  CodeWriter out;
  out.line("#include \"../include/{}\"\n#include \"../include/bytes.h\"\n", plan.target.device->kernel_prelude());
  out.line("namespace ingot_device {{\nINGOT_KERNEL({}) {}({}) {{ {}; }}\n}}  // namespace ingot_device", kThreads,
           name, parameters, call);
  const Expr blocks = min(ceil_div(plan.buffers[buffer].bytes(), 16 * kThreads),
                          kBlocksPerMultiprocessor * plan.target.multiprocessors);
  return {.kernel = plan.add_kernel(
              {.name = name, .entry = name, .source = out.text(), .block = {kThreads, 1, 1}, .waits = true}),
          .grid = {blocks, 1, 1}};
}

}  // namespace

Launch fill_launch(Plan& plan, BufferId buffer, Expr value) {
  const DType dtype = plan.buffers[buffer].dtype;
  Launch launch = launch_over(plan, buffer, fmt::format("memset_{}", dtype),
                              fmt::format("{0}* to, i64 count, {0} value", info(dtype).kernel_type),
                              "fill_elements(to, count, value)");
  launch.arguments = {argument::Pointer{buffer, Access::kWrite},
                      argument::Size{element_count(plan.buffers[buffer].shape), DType::kI64},
                      argument::Number{value, dtype, !is_signed(dtype)}};
  return launch;
}

Launch copy_launch(Plan& plan, BufferId from, BufferId to) {
  Launch launch =
      launch_over(plan, to, "copy_buffer", "const u8* from, u8* to, i64 bytes", "copy_bytes(from, to, bytes)");
  launch.arguments = {argument::Pointer{from, Access::kRead}, argument::Pointer{to, Access::kWrite},
                      argument::Size{plan.buffers[to].bytes(), DType::kI64}};
  return launch;
}

}  // namespace ingot

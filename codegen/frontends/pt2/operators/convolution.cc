// Convolution. It works channels-last, and shows PyTorch's layout through a view.
#include "codegen/graph/math/convolution.h"
#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

Value convolution(const Call& call, bool transposed) {
  const Value weight = call.operand("weight", call.result_dtype());
  require(weight.rank() >= 3, "its weight has no window");
  const size_t spatial = weight.rank() - 2;
  const bool named_padding = call.overload == "padding";
  const op::Conv options{call.integers("stride", spatial, 1), call.integers(named_padding ? "" : "padding", spatial, 0),
                         call.integers("dilation", spatial, 1), call.integer("groups", 1)};
  const std::vector<int64_t> output_padding = call.integers("output_padding", spatial, 0);
  return channels_last(cast(call.self(), call.result_dtype()), spatial, [&](Value x) {
    const Value filters = move_axis(weight, 1, spatial + 1);
    const Value result = transposed ? transposed_conv(x, weight, options, output_padding)
                         : named_padding && call.text("padding") == "same" ? same_size_conv(x, filters, options)
                                                                           : conv(x, filters, options);
    return call.has("bias") ? result + call.operand("bias", result.dtype()) : result;
  });
}

}  // namespace

void add_convolution_operators(OperatorTable& table) {
  table.add("conv1d conv2d conv3d", [](const Call& c) { return convolution(c, false); });
  table.add("conv_transpose1d conv_transpose2d conv_transpose3d", [](const Call& c) { return convolution(c, true); });
  table.add("convolution _convolution", [](const Call& c) {
    for (const char* name : {"benchmark", "deterministic", "cudnn_enabled", "allow_tf32"}) c.ignore(name);
    return convolution(c, c.flag("transposed"));
  });
}

}  // namespace ingot

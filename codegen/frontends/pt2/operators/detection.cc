// torchvision's operators.

#include "codegen/graph/math/detection.h"
#include "codegen/frontends/pt2/operators/common.h"

namespace ingot {
namespace {

Value roi_align(const Call& call) {
  return align_regions(operand(call, 0), call.tensor("rois"),
                       {call.size("pooled_height"), call.size("pooled_width"), call.real("spatial_scale"),
                        call.integer("sampling_ratio"), call.flag("aligned")});
}

Value deform_conv(const Call& call) {
  const auto pair = [&](const std::string& name) {
    return std::vector{call.integer(name + "_h"), call.integer(name + "_w")};
  };
  for (const char* implied : {"offset_groups", "mask"}) call.ignore(implied);
  const Value x = operand(call, 0);
  const std::optional<Value> mask = call.flag("use_mask") ? call.optional_tensor("mask") : std::nullopt;
  const Value result = deformable_conv(x, operand(call, 1), call.tensor("offset"), mask,
                                       {pair("stride"), pair("pad"), pair("dilation"), call.integer("groups")});
  return result + along_axis(call.operand("bias", x.dtype()), 1, 4);
}

}  // namespace

void add_detection_operators(OperatorTable& table) {
  table.add("torchvision.nms",
            [](const Call& c) { return suppress_overlaps(c.self(), c.tensor("scores"), c.real("iou_threshold")); });
  table.add("torchvision.roi_align", roi_align);
  table.add("torchvision.deform_conv2d", deform_conv);
}

}  // namespace ingot

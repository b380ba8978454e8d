// How the copy engine reads a contraction's operands. `at(batch, row)` gives the function that copies one step of the
// tile that starts there.
#pragma once

#include "hopper.cuh"

namespace ingot_device {

// A as a batch of matrices, with a map over [depth, rows, batch].
struct MatrixTiles {
  const TensorMap& map;
  bool batched;

  INGOT_DEVICE auto at(int batch, int row) const {
    return [&map = map, row, z = batched ? batch : 0](uint32_t to, Barrier landed, int step) {
      copy_box(to, landed, map, step * 64, row, z);
    };
  }
};

// A as the windows of channels-last images. The depth runs over taps, and within a tap over channels.
struct WindowTiles {
  struct Axis {
    int outputs, taps, stride, padding, dilation;
  };
  const TensorMap& map;
  int channel_steps;
  Axis y, x;

  INGOT_DEVICE auto at(int /*batch*/, int pixel) const {
    const int left = pixel % x.outputs * x.stride - x.padding;
    const int top = pixel / x.outputs % y.outputs * y.stride - y.padding;
    const int image = pixel / x.outputs / y.outputs;
    return [=, self = *this](uint32_t to, Barrier landed, int step) {
      const int tap = step / self.channel_steps;
      copy_windows(to, landed, self.map, step % self.channel_steps * 64, left, top, image,
                   tap % self.x.taps * self.x.dilation, tap / self.x.taps * self.y.dilation);
    };
  }
};

}  // namespace ingot_device

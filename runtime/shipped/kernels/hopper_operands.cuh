// How the copy engine reads a contraction's operands. `at(batch, row)` gives the function that copies one step of the
// tile that starts there. `box` gives the coordinates of such a copy, for the operands that can be B.
#pragma once

#include "hopper.cuh"

namespace ingot_device {

struct BoxPlace {
  int x, y, z;
};

// A batch of matrices, with a map over [depth, rows, batch].
struct MatrixTiles {
  const TensorMap& map;
  bool batched;
  int step_depth;

  INGOT_DEVICE BoxPlace box(int batch, int row, int step, int /*shared_tap*/ = 0) const {
    return {step * step_depth, row, batched ? batch : 0};
  }

  INGOT_DEVICE auto at(int batch, int row) const {
    return [=, self = *this](uint32_t to, Barrier landed, int step) {
      const auto [x, y, z] = self.box(batch, row, step);
      copy_box(to, landed, self.map, x, y, z);
    };
  }
};

// Likewise, with a map over [depth, eights of rows, rows, batch], so that rows which are 8 apart land side by side.
struct StridedMatrixTiles : MatrixTiles {
  INGOT_DEVICE auto at(int batch, int row) const {
    return [=, self = *this](uint32_t to, Barrier landed, int step) {
      const auto [x, y, z] = self.box(batch, row, step);
      copy_box(to, landed, self.map, x, y / 8, y % 8, z);
    };
  }
};

// A convolution's depth runs over taps, and within a tap over the channels of one group, which is the batch.
struct TapSteps {
  int count, depth;

  INGOT_DEVICE int tap(int step) const { return step / count; }
  INGOT_DEVICE int channel(int step) const { return step % count * depth; }
};

// Filters, with a map over [channels, filters, taps]. A step may take several neighbouring taps.
struct FilterTiles {
  const TensorMap& map;
  TapSteps steps;
  int filters_in_group, shared_taps;

  INGOT_DEVICE BoxPlace box(int group, int row, int step, int shared_tap) const {
    return {steps.channel(step), group * filters_in_group + row, steps.tap(step) * shared_taps + shared_tap};
  }
};

// The windows of channels-last images.
template <int Rank>
struct WindowTiles {
  struct Axis {
    int outputs, taps, stride, padding, dilation;
  };

  const TensorMap& map;
  TapSteps steps;
  int channels_in_group;
  Axis axes[Rank];  // From the innermost out.

  INGOT_DEVICE auto at(int group, int pixel) const {
    int corner[Rank];
    INGOT_EACH (i, Rank) {
      corner[i] = pixel % axes[i].outputs * axes[i].stride - axes[i].padding;
      pixel /= axes[i].outputs;
    }
    return [=, self = *this](uint32_t to, Barrier landed, int step) {
      uint16_t offset[Rank];
      int tap = self.steps.tap(step);
      INGOT_EACH (i, Rank) {
        offset[i] = static_cast<uint16_t>(tap % self.axes[i].taps * self.axes[i].dilation);
        tap /= self.axes[i].taps;
      }
      copy_windows(to, landed, self.map, group * self.channels_in_group + self.steps.channel(step), pixel, corner,
                   offset);
    };
  }
};

}  // namespace ingot_device

// A convolution in which each result channel reads one channel of the image, for every target and type.
#pragma once

#include "tile.h"

namespace ingot_device {

// One thread's sums, for Lanes channels of Pixels neighbouring results. The window is cut into stretches of Taps
// neighbouring taps, and within a stretch each weight and each pixel of the image is read once.
//
// read_filter(stretch, tap, values) and read_image(stretch, step, values) fill in the lanes. `step` counts pixels from
// the one under the first result's first tap of the stretch.
template <int Stretches, int Taps, int Stride, class T, int Pixels, int Lanes, class ReadFilter, class ReadImage>
INGOT_DEVICE void add_depthwise_window(T (&sums)[Pixels][Lanes], ReadFilter read_filter, ReadImage read_image) {
  for (int stretch = 0; stretch < Stretches; ++stretch) {
    T weights[Taps][Lanes];
    INGOT_EACH (tap, Taps) read_filter(stretch, tap, weights[tap]);
    INGOT_EACH (step, (Pixels - 1) * Stride + Taps) {
      T values[Lanes];
      read_image(stretch, step, values);
      INGOT_EACH (pixel, Pixels) {
        const int tap = step - pixel * Stride;
        if (tap < 0 || tap >= Taps) continue;
        INGOT_EACH (e, Lanes) sums[pixel][e] = op::add(sums[pixel][e], op::mul(values[e], weights[tap][e]));
      }
    }
  }
}

}  // namespace ingot_device

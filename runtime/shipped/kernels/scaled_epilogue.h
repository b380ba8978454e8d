// What turns the sums of 8-bit codes into those that a generated epilogue takes. Each gives an epilogue again.
#pragma once

#include "tile.h"

namespace ingot_device {

// `scale` takes (batch, row, group).
template <int Lanes, class Epilogue, class Scale>
INGOT_DEVICE auto with_row_scales(Epilogue epilogue, Scale scale) {
  return [=](int batch, int m, int n) {
    return
        [finish = epilogue(batch, m, n), factor = static_cast<float>(scale(batch, m, 0))](const float (&sums)[Lanes]) {
          float scaled[Lanes];
          INGOT_EACH (i, Lanes) scaled[i] = sums[i] * factor;
          finish(scaled);
        };
  };
}

template <int Lanes, class Epilogue, class Scale>
INGOT_DEVICE auto with_column_scales(Epilogue epilogue, const Scale* scales, int columns) {
  return [=](int batch, int m, int n) {
    return [finish = epilogue(batch, m, n),
            factors = load<Lanes>(scales + i64{batch} * columns + n)](const float (&sums)[Lanes]) {
      float scaled[Lanes];
      INGOT_EACH (i, Lanes) scaled[i] = sums[i] * widen(factors.at[i]);
      finish(scaled);
    };
  };
}

// For sums that travel as the bits of floats.
template <int Lanes, class Epilogue>
INGOT_DEVICE auto on_integers(Epilogue epilogue) {
  return [=](int batch, int m, int n) {
    return [finish = epilogue(batch, m, n)](const float (&bits)[Lanes]) {
      i32 sums[Lanes];
      INGOT_EACH (i, Lanes) sums[i] = bit_cast<i32>(bits[i]);
      finish(sums);
    };
  };
}

}  // namespace ingot_device

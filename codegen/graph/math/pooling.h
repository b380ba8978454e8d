// Pooling, and putting an image back together from patches.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "codegen/graph/build.h"

namespace ingot {

// One axis of a pooling. `locate` says what the element at `offset` of window `at` reads.
struct PoolAxis {
  struct Place {
    Expr position;
    Expr valid;
    Expr divisor;  // The window's share of an average's count.
  };
  Expr windows;
  Expr size;
  std::function<Place(Expr at, Expr offset, Expr extent)> locate;
};
using PoolAxes = std::vector<PoolAxis>;

// `padding` comes before the axis. An average counts that and `padding_after`, if it counts padding at all.
struct Sliding {
  Expr size;
  Expr stride;
  Expr padding;
  Expr padding_after;
  Expr dilation;
  bool counts_padding;
};
PoolAxis sliding_axis(const Sliding& window, Expr windows);
// Windows that cover an axis of size `in` as evenly as they can.
PoolAxis adaptive_axis(Expr in, Expr windows);

// These take [batch, channels, spatial...], or that without a batch.
Value max_pool(Value x, const PoolAxes& axes);
// Where in its image the first largest element of each window lies.
Value max_pool_places(Value x, const PoolAxes& axes);
Value average_pool(Value x, const PoolAxes& axes, std::optional<Expr> divisor = std::nullopt);
// Zeros of the given shape, with each element of x at its place in the image.
Value max_unpool(Value x, Value places, size_t spatial, const Shape& shape);

// Adds up [..., window offsets, windows] into `image`, whose last two axes the windows slide over.
Value columns_to_image(Value x, const std::vector<Window>& along, const Shape& image);

}  // namespace ingot

// Brings every convolution to a form whose windows a kernel reads in place, 16 bytes at a time.
#include <algorithm>

#include "codegen/graph/math/convolution.h"
#include "codegen/graph/rewrite.h"
#include "codegen/passes/passes.h"

namespace ingot {
namespace {

using Sizes = std::vector<int64_t>;

struct Convolution {
  Value image;
  Value filters;
  op::Conv options;

  size_t rank() const { return options.stride.size(); }
  int64_t filter_size(size_t axis) const { return filters.size(axis).constant().value_or(0); }
  int64_t channels() const { return filter_size(rank() + 1); }
  int64_t chunk() const { return 16 / byte_size(image.dtype()); }
  Value built() const { return conv(image, filters, options); }
};

bool all_are(const Sizes& values, int64_t wanted) {
  return std::ranges::all_of(values, [&](int64_t value) { return value == wanted; });
}

// Zeros round the image become the convolution's own padding.
void absorb_padding(Convolution& c) {
  const auto* seen = c.image->as<op::View>();
  if (seen == nullptr || seen->valid.terms().size() != 1) return;
  Value inside = c.image;
  op::Conv options = c.options;
  options.more_padding.resize(c.rank());
  for (const Atom* bound : seen->valid.terms()[0].factors) {
    for (size_t i = 0; bound->kind == AtomKind::kNonNegative && i < c.rank(); ++i) {
      const std::optional<Linear> line = linear_in(bound->arguments[0], axis_name(1 + i));
      if (!line || (line->slope != 1 && line->slope != -1)) continue;
      const bool at_start = line->slope == 1;
      const int64_t zeros = (at_start ? -line->rest : c.image.size(1 + i) - 1 - line->rest).constant().value_or(0);
      if (zeros <= 0 || !provably_non_negative(inside.size(1 + i) - zeros - 1)) return;
      inside = slice(inside, 1 + i, at_start ? zeros : 0, inside.size(1 + i) - zeros);
      options.padding[i] += at_start ? zeros : 0;
      options.more_padding[i] += at_start ? -zeros : zeros;
    }
  }
  if (!inside->is<op::View>() || inside->as<op::View>()->valid == 1) c = {inside, c.filters, options};
}

// How many times in a row the image repeats each pixel along an axis.
int64_t repeats_along(Value image, size_t axis) {
  for (const int64_t times : {16, 8, 4, 3, 2}) {
    if (!image->is<op::View>() || !provably_divisible(image.size(axis), times)) continue;
    Index at = axis_variables(image.shape());
    at[axis] = floor_div(at[axis], times) * times;
    if (view(image, image.shape(), at) == image) return times;
  }
  return 1;
}

// Taps that see copies of one pixel are added up beforehand, which leaves a transposed convolution of the small image.
std::optional<Value> without_upsampling(const Convolution& c) {
  if (c.options.groups != 1 || !all_are(c.options.stride, 1) || !all_are(c.options.dilation, 1)) return std::nullopt;
  op::Conv options{{}, {}, c.options.dilation};
  Value image = c.image;
  Value filters = to_compute_type(c.filters);
  for (size_t i = 0; i < c.rank(); ++i) {
    const int64_t times = repeats_along(c.image, 1 + i);
    const int64_t taps = c.filter_size(1 + i);
    if (c.options.padding[i] >= taps || c.options.end_padding(i) != c.options.padding[i]) return std::nullopt;
    options.stride.push_back(times);
    options.padding.push_back(taps - 1 - c.options.padding[i]);
    image = slice(image, 1 + i, 0, floor_div(image.size(1 + i), times), times);
    Shape shape = filters.shape();
    shape[1 + i] = taps + times - 1;
    std::optional<Value> total;
    for (int64_t shift = 0; shift < times; ++shift) {
      Index at = axis_variables(shape);
      at[1 + i] = taps - 1 + shift - at[1 + i];
      const Value moved = view(filters, shape, at, both(at_least(at[1 + i], 0), less(at[1 + i], taps)));
      total = total ? *total + moved : moved;
    }
    filters = total.value_or(filters);
  }
  if (all_are(options.stride, 1)) return std::nullopt;
  const Value weight = move_axis(cast(filters, image.dtype()), c.rank() + 1, 0);
  return transposed_conv(image, weight, options, Sizes(c.rank(), 0));
}

// Neighbouring narrow groups become one, with zeros between their filters, to fill a step of the tensor cores.
void merge_groups(Convolution& c) {
  const int64_t width = c.filter_size(0) / c.options.groups;
  const int64_t widest = 8 * c.chunk();
  int64_t best = 1;
  for (int64_t count = 2; count * c.channels() <= widest && count * width <= 2 * widest; ++count) {
    const bool is_aligned = count * c.channels() % c.chunk() == 0;
    if (c.options.groups % count == 0 && (is_aligned || best * c.channels() % c.chunk() != 0)) best = count;
  }
  if (best == 1) return;
  Shape shape = c.filters.shape();
  shape.back() = shape.back() * best;
  Index at = axis_variables(shape);
  const Expr is_own = equal(floor_div(at.back(), c.channels()), mod(floor_div(at[0], width), best));
  at.back() = mod(at.back(), c.channels());
  c.filters = view(c.filters, shape, at, is_own);
  c.options.groups /= best;
}

void pad_channels(Convolution& c) {
  const int64_t given = c.channels();
  const Expr padded = round_up(given, c.chunk());
  const auto pad = [&](Value x, int64_t groups) {
    Shape shape = x.shape();
    shape.back() = padded * groups;
    Index at = axis_variables(shape);
    const Expr within = mod(at.back(), padded);
    at.back() = floor_div(at.back(), padded) * given + within;
    return view(x, shape, at, less(within, given));
  };
  if (padded != given) c = {pad(c.image, c.options.groups), pad(c.filters, 1), c.options};
}

// Each stride-sized block of pixels becomes one pixel, with zeros after its channels up to `depth`.
Value in_blocks(Value x, const Sizes& stride, const Sizes& padding, const Shape& counts, Expr depth) {
  Shape block = to_shape(stride);
  block.push_back(x.shape().back());
  Shape shape = counts;
  shape.insert(shape.begin(), x.size(0));
  shape.push_back(element_count(block));
  Index at = axis_variables(shape);
  const Index within = unflatten(at.back(), block);
  Expr inside = 1;
  for (size_t i = 0; i < stride.size(); ++i) {
    at[1 + i] = at[1 + i] * stride[i] + within[i] - padding[i];
    inside = inside * at_least(at[1 + i], 0) * less(at[1 + i], x.size(1 + i));
  }
  at.back() = within.back();
  const Value blocks = view(x, shape, at, inside);
  shape.back() = depth - shape.back();
  return concat({blocks, constant(*x.graph, x.dtype(), shape, 0.0)}, shape.size() - 1);
}

// A network's first convolution has too few channels to fill a tensor core's depth. In blocks, a window's last axis is
// contiguous, and is read as the channels of one tap.
Value fold_window_into_channels(const Convolution& c) {
  const Shape result = c.built().shape();
  const size_t last = c.rank() - 1;
  // At least one zero keeps the blocks a tensor of their own.
  const Expr depth = round_up(element_count(to_shape(c.options.stride)) * c.channels() + 1, c.chunk());
  Shape taps;
  Shape counts;
  for (size_t i = 0; i < c.rank(); ++i) {
    taps.push_back(ceil_div(c.filters.size(1 + i), c.options.stride[i]));
    counts.push_back(result[1 + i] + taps[i] - 1);
  }
  const Sizes none(c.rank(), 0);
  const auto along_rows = [&](Value blocks, Expr rows) {
    Shape shape = blocks.shape();
    shape[1 + last] = rows;
    shape.back() = taps[last] * depth;
    Index at = axis_variables(shape);
    at[1 + last] = at[1 + last] + floor_div(at.back(), depth);
    at.back() = mod(at.back(), depth);
    return view(blocks, shape, at);
  };
  return conv(along_rows(in_blocks(c.image, c.options.stride, c.options.padding, counts, depth), result[1 + last]),
              along_rows(in_blocks(c.filters, c.options.stride, none, taps, depth), 1),
              {c.options.dilation, none, c.options.dilation});
}

Value simplify(Value node, bool has_fixed_filters) {
  constexpr int64_t kFewChannels = 32;
  Convolution c{node.input(0), node.input(1), *node->as<op::Conv>()};
  const bool is_pointwise = element_count(c.filters.shape()) == c.filters.size(0) * c.filters.shape().back() &&
                            all_are(c.options.stride, 1) && all_are(c.options.padding, 0) &&
                            all_are(c.options.more_padding, 0);
  if (element_count(c.filters.shape()).constant().value_or(0) == 0 || (is_pointwise && c.options.groups == 1))
    return decompose(node);
  absorb_padding(c);
  if (is_depthwise(*node.graph, node.node()) || compute_type(node.dtype()) != DType::kF32) return c.built();
  if (c.options.groups > 1) merge_groups(c);

  const bool is_aligned = c.channels() % c.chunk() == 0;
  if (is_aligned && has_fixed_filters) {
    if (const std::optional<Value> small = without_upsampling(c)) return *small;
  }
  if (c.options.groups == 1 && (!is_aligned || c.channels() < 8) && all_are(c.options.dilation, 1)) {
    bool overlaps = false;
    for (size_t i = 0; i < c.rank(); ++i) overlaps |= c.filter_size(1 + i) > c.options.stride[i];
    if (!overlaps) return decompose(c.built());
    if (c.channels() < kFewChannels) return fold_window_into_channels(c);
  }
  pad_channels(c);
  return c.built();
}

}  // namespace

Graph simplify_convs(const Graph& graph) {
  const std::vector<bool> fixed = find_fixed_nodes(graph);
  return Rewriter::run(graph, [&](Rewriter& rewriter, NodeId id) -> std::optional<Value> {
    if (!graph[id].is<op::Conv>()) return std::nullopt;
    return simplify(rewriter.kept(id), fixed[graph[id].inputs[1]]);
  });
}

}  // namespace ingot

// Each thread computes a few neighbouring channels of a few neighbouring pixels, so accesses are wide and shared.
#include "codegen/kernels/gemm/depthwise_conv.h"

#include <algorithm>

#include "codegen/kernels/tile/epilogue.h"
#include "codegen/kernels/tile/lanes.h"

namespace ingot {
namespace {

constexpr int kThreads = 128;

struct DepthwiseConfig {
  int pixels;

  std::string name() const { return fmt::format("pixels{}", pixels); }
};

// As many taps as registers hold the weights of, and as divide the window's width.
int64_t taps_in_stretch(int64_t window_width, int64_t dilation) {
  int64_t taps = dilation == 1 ? 7 : 1;
  while (window_width % taps != 0) --taps;
  return taps;
}

class DepthwiseKernel {
 public:
  DepthwiseKernel(const Lowering& lowering, const Group& group)
      : lowering_(lowering),
        group_(group),
        node_(lowering.graph[group.anchor.value_or(0)]),
        conv_(*node_.as<op::Conv>()),
        filters_(lowering.graph[node_.inputs[1]].shape),
        window_(filters_.begin() + 1, filters_.end() - 1),
        lines_(node_.shape.begin(), node_.shape.end() - 2),
        width_(node_.shape[lines_.size()]),
        lanes_(widest_lanes(node_.shape.back(), node_.dtype)),
        packs_(floor_div(node_.shape.back(), lanes_)),
        taps_(taps_in_stretch(lowering.example(window_.back()), conv_.dilation.back())),
        stretches_(lowering.example(element_count(window_)) / taps_),
        problem_(fmt::format("depthwise {} pixels={} channels={} taps={} stride={}", node_.dtype,
                             lowering.example(element_count(lines_) * width_), node_.shape.back(), stretches_ * taps_,
                             conv_.stride.back())),
        pixels_(lowering.tuning.choose(problem_, candidates()).pixels),
        builder_(lowering, layer_of(lowering.graph, group)) {}

  void add_launch() {
    const std::string runs = builder_.text(ceil_div(width_, pixels_));
    CodeWriter& out = builder_.body();
    out.line("const Index thread = Index(blockIdx.x) * {} + Index(threadIdx.x);", kThreads);
    out.line("if (thread >= {}) return;", builder_.text(thread_count(pixels_)));
    out.line("const Index channel_pack = thread % {};", builder_.text(packs_));
    out.line("const Index run = thread / {} % ({});", builder_.text(packs_), runs);
    out.line("const Index line = thread / {} / ({});", builder_.text(packs_), runs);
    write_reader("read_filter", taps_, &DepthwiseKernel::read_filter);
    write_reader("read_image", (pixels_ - 1) * conv_.stride.back() + taps_, &DepthwiseKernel::read_image);
    out.line("const auto epilogue = {};",
             epilogue_function(builder_, group_, {element_count(lines_), width_, node_.shape.back(), lanes_}));
    out.line("let_next_kernel_start();\nwait_for_earlier_kernels();");
    out.line("{} totals[{}][{}] = {{}};", sum_type(), pixels_, lanes_);
    out.line("add_depthwise_window<{}, {}, {}>(totals, read_filter, read_image);", stretches_, taps_,
             pixels_ > 1 ? conv_.stride.back() : 1);
    out.line(
        "INGOT_EACH(p, {0}) if (run * {0} + p < {1}) epilogue(line, run * {0} + p, channel_pack * {2})(totals[p]);",
        pixels_, builder_.text(width_), lanes_);
    builder_.add_launch({.family = "depthwise",
                         .header = "depthwise_conv.h",
                         .threads = kThreads,
                         .blocks = ceil_div(thread_count(pixels_), kThreads),
                         .flops = 2 * element_count(node_.shape) * element_count(window_),
                         .problem = problem_});
  }

 private:
  using Read = TileWriter::Operand (DepthwiseKernel::*)(TileWriter&, Expr channel, Expr first_tap, Expr step) const;

  std::string_view sum_type() const { return info(compute_type(node_.dtype)).kernel_type; }
  Expr thread_count(int pixels) const { return element_count(lines_) * ceil_div(width_, pixels) * packs_; }

  // More pixels share more reads, as long as enough threads are left to fill the device.
  std::vector<DepthwiseConfig> candidates() const {
    constexpr int64_t kLongestSharedStride = 4;
    if (conv_.stride.back() > kLongestSharedStride) return {{1}};
    std::vector<DepthwiseConfig> configs = {{4}, {2}, {1}, {7}};
    const auto best = std::find_if(configs.begin(), configs.begin() + 2, [&](DepthwiseConfig config) {
      return config.pixels <= lowering_.example(width_) &&
             lowering_.example(thread_count(config.pixels)) >= int64_t{lowering_.plan.target.multiprocessors} * 256;
    });
    std::iter_swap(configs.begin(), best);
    return configs;
  }

  void write_reader(const std::string& name, int64_t steps, Read read) {
    TileWriter tile(builder_, {.lanes = lanes_, .hoist_loads = false});
    const Expr channel = tile.variable("channel_pack", packs_) * lanes_ + tile.lane();
    const Expr first_tap = tile.variable("stretch", stretches_) * taps_;
    const TileWriter::Operand value = (this->*read)(tile, channel, first_tap, tile.variable("step", steps));
    tile.statement(fmt::format("values[e] = {};", value.text), 1, TileWriter::kByLane);
    CodeWriter& out = builder_.body();
    out.open("const auto {} = [&]([[maybe_unused]] Index stretch, [[maybe_unused]] Index step, {} (&values)[{}])", name,
             sum_type(), lanes_);
    out.lines(tile.code(TileWriter::kBody));
    out.close(";");
  }

  TileWriter::Operand read_filter(TileWriter& tile, Expr channel, Expr first_tap, Expr step) const {
    Index index = unflatten(first_tap, window_);
    index.back() = index.back() + step;
    index.insert(index.begin(), channel);
    index.emplace_back(0);
    return tile.value(node_.inputs[1], index, 1);
  }

  TileWriter::Operand read_image(TileWriter& tile, Expr channel, Expr first_tap, Expr step) const {
    const NodeId image = node_.inputs[0];
    const Index tap = unflatten(first_tap, window_);
    Index index = unflatten(tile.variable("line", element_count(lines_)), lines_);
    index.push_back(tile.variable("run", ceil_div(width_, pixels_)) * pixels_);
    Expr inside = 1;
    for (size_t i = 0; i < window_.size(); ++i) {
      Expr& at = index[1 + i];
      at = at * conv_.stride[i] + tap[i] * conv_.dilation[i] - conv_.padding[i] + (i + 1 == window_.size() ? step : 0);
      inside = both(inside, both(at_least(at, 0), less(at, lowering_.graph[image].shape[1 + i])));
    }
    index.push_back(floor_div(channel, floor_div(node_.shape.back(), conv_.groups)));
    return tile.zero_unless(inside, strided_source(lowering_.graph, image).node, tile.value(image, index, inside));
  }

  const Lowering& lowering_;
  const Group& group_;
  const Node& node_;
  const op::Conv& conv_;
  Shape filters_;
  Shape window_;
  Shape lines_;  // The result's axes before its last spatial one.
  Expr width_;
  int lanes_;
  Expr packs_;
  int64_t taps_;
  int64_t stretches_;
  std::string problem_;
  int pixels_;
  KernelBuilder builder_;
};

}  // namespace

NodeId depthwise_image_holder(const Graph& graph, NodeId conv) {
  const StridedSource source = strided_source(graph, graph[conv].inputs[0]);
  return source.layout.strides.back() == 1 ? source.node : graph[conv].inputs[0];
}

void generate_depthwise_conv(const Lowering& lowering, const Group& group) {
  DepthwiseKernel(lowering, group).add_launch();
}

}  // namespace ingot

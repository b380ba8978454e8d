#include "cuda_graph.h"

#include <algorithm>
#include <cstring>

#include "cuda_context.h"

namespace ingot_runtime::cuda {
namespace {

// Other code waited for the whole context while the graph was being captured.
struct CaptureInvalidated {};

struct CapturePoint {
  explicit CapturePoint(Handle stream) {
    int status = 0;
    const Handle* nodes = nullptr;
    const void* edges = nullptr;
    size_t count = 0;
    INGOT_CUDA(cuStreamGetCaptureInfo, stream, &status, nullptr, &graph, &nodes, &edges, &count);
    last_node = count == 1 ? nodes[0] : nullptr;
  }

  Handle graph = nullptr;
  Handle last_node;
};

// Shows a launch its condition for as long as it lives. A plain launch must find 0 there.
class WithCondition {
 public:
  WithCondition(const Launch& launch, uint64_t condition) : place_(condition != 0 ? launch.arguments[0] : nullptr) {
    if (place_ != nullptr) std::memcpy(place_, &condition, sizeof condition);
  }
  WithCondition(const WithCondition&) = delete;
  WithCondition& operator=(const WithCondition&) = delete;
  ~WithCondition() {
    if (place_ != nullptr) std::memset(place_, 0, sizeof(uint64_t));
  }

 private:
  void* place_;
};

class CapturedGraph final : public LaunchGraph {
 public:
  CapturedGraph(const Kernels& kernels, const std::vector<Launch>& launches) {
    const std::scoped_lock lock(capture_mutex());
    const OutsideCaptures relaxed;
    const Owned stream = create_stream();
    INGOT_CUDA(cuStreamBeginCapture, stream.get(), kCaptureRelaxed);
    try {
      capture_ = std::make_unique<Capture>(kernels, launches, stream.get());
    } catch (...) {
      end_capture(stream.get());
      throw;
    }
    check(end_capture(stream.get()), "cuStreamEndCapture");
    Handle executable = nullptr;
    INGOT_CUDA(cuGraphInstantiateWithFlags, &executable, graph_.get(), 0);
    executable_.reset(executable);
  }

  void update(size_t position, const Launch& launch) override { capture_->update(executable_.get(), position, launch); }
  void launch(Stream stream) override { INGOT_CUDA(cuGraphLaunch, executable_.get(), stream); }

 private:
  Result end_capture(Handle stream) {
    Handle graph = nullptr;
    const Result result = driver().cuStreamEndCapture(stream, &graph);
    graph_.reset(graph);
    if (result == kCaptureInvalidated) throw CaptureInvalidated{};
    return result;
  }

  // Updates name nodes of the source graph, so it must outlive the executable.
  Owned graph_{nullptr, driver().cuGraphDestroy};
  Owned executable_{nullptr, driver().cuGraphExecDestroy};
  std::unique_ptr<Capture> capture_;
};

}  // namespace

Capture::Capture(const Kernels& kernels, const std::vector<Launch>& launches, Handle stream)
    : kernels_(kernels), nodes_(launches.size()), conditions_(launches.size()) {
  add(launches, 0, launches.size(), stream);
}

void Capture::add(const std::vector<Launch>& launches, size_t first, size_t end, Handle stream) {
  bool follows_branch = false;
  for (size_t position = first; position < end; position += 1 + launches[position].body) {
    const Launch& launch = launches[position];
    if (launch.body > 0) {
      Handle context = nullptr;
      INGOT_CUDA(cuCtxGetCurrent, &context);
      INGOT_CUDA(cuGraphConditionalHandleCreate, &conditions_[position], CapturePoint(stream).graph, context, 0, 0);
    }
    {
      const WithCondition shown(launch, conditions_[position]);
      kernels_.launch(launch, stream, !follows_branch);
    }
    nodes_[position] = CapturePoint(stream).last_node;
    if (nodes_[position] == nullptr)
      fail(INGOT_DEVICE_ERROR, "cuStreamGetCaptureInfo did not give one node after a launch");
    follows_branch = launch.body > 0;
    if (follows_branch) add_branch(launches, position, stream);
  }
}

void Capture::add_branch(const std::vector<Launch>& launches, size_t decider, Handle stream) {
  const size_t end = decider + 1 + launches[decider].body;
  ConditionalNode branch;
  branch.handle = conditions_[decider];
  branch.kind = launches[decider].loops ? kConditionWhile : kConditionIf;
  if (launches[decider].loops) conditions_[end - 1] = branch.handle;
  INGOT_CUDA(cuCtxGetCurrent, &branch.context);
  Handle node = nullptr;
  INGOT_CUDA(cuGraphAddNode, &node, CapturePoint(stream).graph, &nodes_[decider], nullptr, 1, &branch);
  INGOT_CUDA(cuStreamUpdateCaptureDependencies, stream, &node, nullptr, 1, kSetDependencies);
  const OutsideCaptures relaxed;
  const Owned inner = create_stream();
  Handle body = branch.bodies[0];
  INGOT_CUDA(cuStreamBeginCaptureToGraph, inner.get(), body, nullptr, nullptr, 0, kCaptureRelaxed);
  try {
    add(launches, decider + 1, end, inner.get());
  } catch (...) {
    driver().cuStreamEndCapture(inner.get(), &body);
    throw;
  }
  INGOT_CUDA(cuStreamEndCapture, inner.get(), &body);
}

void Capture::update(Handle executable, size_t position, const Launch& launch) const {
  const WithCondition shown(launch, conditions_[position]);
  const KernelNode node = kernels_.node_of(launch);
  INGOT_CUDA(cuGraphExecKernelNodeSetParams, executable, nodes_[position], &node);
}

std::unique_ptr<LaunchGraph> Kernels::build_graph(const std::vector<Launch>& launches) const {
  if (has_branches(launches) && !driver().has_conditions) return nullptr;
  try {
    return std::make_unique<CapturedGraph>(*this, launches);
  } catch (const CaptureInvalidated&) {
    return nullptr;
  }
}

}  // namespace ingot_runtime::cuda

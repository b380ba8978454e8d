// Modules, launches and graphs.
#include <algorithm>
#include <cstring>

#include "tests/support/stand_in_driver/state.h"

using namespace stand_in;

namespace {

uint64_t volume(const Triple& size) { return uint64_t{size[0]} * size[1] * size[2]; }

uint64_t largest_cluster() {
  const char* chosen = std::getenv("STAND_IN_CLUSTER");
  return chosen != nullptr ? std::strtoul(chosen, nullptr, 10) : 16;
}

CUfunc_st& loaded(CUfunction function) {
  const auto holds = [&](CUmodule module) {
    return std::ranges::any_of(module->functions, [&](const auto& entry) { return &entry.second == function; });
  };
  rule(std::ranges::any_of(all<CUmod_st>(), holds), CUDA_ERROR_INVALID_HANDLE, "the function's module is not loaded");
  rule(function->context == current_context(), CUDA_ERROR_INVALID_CONTEXT, "the function is of another context");
  return *function;
}

void check_limits(const CUfunc_st& function, const Launch& launch) {
  valid(volume(launch.grid) > 0, "the grid is empty");
  kRules.check_grid(launch);
  valid(volume(launch.block) > 0 && volume(launch.block) <= function.facts.most_threads,
        "the block does not fit the kernel");
  valid(int64_t{launch.shared_bytes} <= function.most_dynamic_shared, "the shared memory is over the function's cap");
  for (int axis = 0; axis < 3; ++axis) {
    rule(launch.cluster[axis] > 0 && launch.grid[axis] % launch.cluster[axis] == 0, CUDA_ERROR_INVALID_CLUSTER_SIZE,
         "the cluster does not divide the grid");
  }
  rule(volume(launch.cluster) <= (function.large_clusters ? largest_cluster() : 8), CUDA_ERROR_INVALID_CLUSTER_SIZE,
       "the cluster is too large");
  rule(function.context->capability >= 90 || (volume(launch.cluster) == 1 && !launch.overlaps),
       CUDA_ERROR_NOT_SUPPORTED, "clusters and dependent launch need compute capability 9.0");
  constexpr uint64_t kResidentThreads = uint64_t{132} * 2048;
  rule(!launch.cooperative || volume(launch.grid) * volume(launch.block) <= kResidentThreads,
       CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE, "the cooperative grid cannot be resident");
}

void apply(const CUlaunchAttribute& attribute, Launch& launch) {
  const CUlaunchAttributeValue& value = attribute.value;
  switch (attribute.id) {
    case CU_LAUNCH_ATTRIBUTE_COOPERATIVE: launch.cooperative = value.cooperative != 0; break;
    case CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION:
      launch.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      break;
    case CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION:
      launch.overlaps = value.programmaticStreamSerializationAllowed != 0;
      break;
    default: valid(false, "the stand-in does not know this launch attribute");
  }
}

template <class Parameters>
void set_geometry(const Parameters& from, Launch& launch) {
  launch.grid = {from.gridDimX, from.gridDimY, from.gridDimZ};
  launch.block = {from.blockDimX, from.blockDimY, from.blockDimZ};
  launch.shared_bytes = from.sharedMemBytes;
}

}  // namespace

CUgraphNode_st stand_in::node_of(CUfunction function, Launch launch, void** arguments) {
  check_limits(loaded(function), launch);
  launch.kernel = function->name;
  launch.device = function->context->device;
  launch.arguments.clear();
  valid(arguments != nullptr || function->facts.parameter_sizes.empty(), "the arguments are null");
  for (const size_t size : function->facts.parameter_sizes) {
    launch.arguments.emplace_back(static_cast<const char*>(*arguments++), size);
  }
  return {function, std::move(launch), nullptr};
}

void stand_in::execute(const CUgraphNode_st& node, bool from_graph) {
  if (node.transfer) return node.transfer();
  check_limits(loaded(node.function), node.launch);
  std::vector<void*> views;
  for (const std::string& argument : node.launch.arguments) {
    uint64_t words[3] = {};
    std::memcpy(words, argument.data(), std::min(argument.size(), sizeof words));
    void* memory = check_if_address(words[words[0] == kMapMark ? 2 : 0]);
    views.push_back(memory != nullptr ? memory : const_cast<char*>(argument.data()));
  }
  if (state().kernel_player != nullptr) state().kernel_player(views.data());
  state().history.launches.emplace_back(node.launch).from_graph = from_graph;
}

void stand_in::stand_in_play_kernels(void (*player)(void* const*)) { state().kernel_player = player; }

CUresult cuModuleLoadData(CUmodule* module, const void* bytes) {
  STAND_IN_CALL(kWork, {
    check_no_capture_forbids();
    const Image image = state().images.contains(bytes) ? state().images.at(bytes) : kRules.read_image(bytes);
    rule(kRules.runs_on(image, current_context()->capability), CUDA_ERROR_NO_BINARY_FOR_GPU,
         "the image is for another GPU");
    *module = create<CUmod_st>("module");
    for (const auto& [name, facts] : image.kernels) {
      (*module)->functions[name] = {name, facts, kRules.shared_without_asking - facts.static_shared_bytes, false,
                                    current_context()};
    }
  });
}

CUresult cuModuleUnload(CUmodule module) {
  STAND_IN_CALL(kUndo, {
    check_no_capture_forbids();
    destroy(module);
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  STAND_IN_CALL(kWork, {
    if (!live(module).functions.contains(name)) answer(CUDA_ERROR_NOT_FOUND);
    *function = &module->functions.at(name);
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  STAND_IN_CALL(kWork, {
    valid(attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, "the stand-in does not know this attribute");
    *value = loaded(function).facts.static_shared_bytes;
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  STAND_IN_CALL(kWork, {
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
      loaded(function).large_clusters = value != 0;
      return;
    }
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      loaded(function);
      valid(value >= -1 && value <= 100, "the carve-out is not a percentage");
      return;
    }
    valid(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "the stand-in does not know this attribute");
    valid(value >= 0 && value <= kRules.most_shared_per_block - loaded(function).facts.static_shared_bytes,
          "the shared memory is over the device's limit");
    function->most_dynamic_shared = value;
  });
}

CUresult cuOccupancyMaxActiveClusters(int* count, CUfunction function, const CUlaunchConfig* config) {
  STAND_IN_CALL(kWork, {
    Launch launch;
    for (unsigned i = 0; i < config->numAttrs; ++i) apply(config->attrs[i], launch);
    *count = volume(launch.cluster) <= (loaded(function).large_clusters ? largest_cluster() : 8) ? 1 : 0;
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments, void** extra) {
  STAND_IN_CALL(kWork, {
    valid(extra == nullptr, "the stand-in takes no packed arguments");
    Launch launch;
    set_geometry(*config, launch);
    for (unsigned i = 0; i < config->numAttrs; ++i) apply(config->attrs[i], launch);
    enqueue(config->hStream, node_of(function, launch, arguments));
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  STAND_IN_CALL(kWork, {
    check_no_capture_forbids();
    live(graph);
    *executable = create<CUgraphExec_st>("executable graph");
    (*executable)->source = graph;
    for (const auto& node : graph->nodes) (*executable)->nodes.push_back(*node);
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  STAND_IN_CALL(kWork, {
    const auto& originals = live(live(executable).source).nodes;
    const auto found = std::ranges::find(originals, node, &std::unique_ptr<CUgraphNode_st>::get);
    valid(found != originals.end() && !node->transfer, "the node is not a kernel of the executable's graph");
    CUgraphNode_st& own = executable->nodes[found - originals.begin()];
    Launch launch = own.launch;
    set_geometry(*parameters, launch);
    own = node_of(parameters->func, launch, parameters->kernelParams);
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  STAND_IN_CALL(kWork, {
    rule(!is_capturing(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph's launch cannot be captured");
    for (const CUgraphNode_st& node : live(executable).nodes) execute(node, true);
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  STAND_IN_CALL(kUndo, { destroy(executable); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  STAND_IN_CALL(kUndo, { destroy(graph); });
}

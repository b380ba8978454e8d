// HIP's calls, over the books that the CUDA calls keep. The two number their errors alike.
#include <cstdio>
#include <cstdlib>
#include <type_traits>
#include <utility>

#include "hip_driver.h"
#include "tests/support/stand_in_driver/state.h"

using namespace stand_in;
using ingot_runtime::gpu::Handle;
using ingot_runtime::gpu::Result;
using ingot_runtime::hip::DeviceProperties;
using ingot_runtime::hip::KernelNode;

namespace {

thread_local Result last_error = 0;

Result remembered(CUresult result) {
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) last_error = result;
  return result;
}

#define HIP_CALL(kind, ...) return remembered(call(__func__, Kind::kind, [&] __VA_ARGS__))

template <class To, class From>
To converted(From from) {
  if constexpr (std::is_pointer_v<From> && !std::is_same_v<To, From>) {
    return reinterpret_cast<To>(from);
  } else {
    return static_cast<To>(from);
  }
}

template <class... Parameters, class... Arguments>
Result forward(const char* name, CUresult (*cuda_call)(Parameters...), Arguments... arguments) {
  rename_next_call(name);
  return remembered(cuda_call(converted<Parameters>(arguments)...));
}

#define SAME_AS(...) return forward(__func__, __VA_ARGS__)

CUgraphNode_st node_from(const KernelNode& node, bool cooperative = false) {
  valid(node.extra == nullptr, "the stand-in takes no packed arguments");
  const Launch launch{.grid = std::to_array(node.grid),
                      .block = std::to_array(node.block),
                      .shared_bytes = node.shared_bytes,
                      .cooperative = cooperative};
  return node_of(static_cast<CUfunction>(node.function), launch, node.arguments);
}

// HIP 6 takes the legacy stream's other name for a pointer in some calls.
CUstream stream_from(Handle stream) {
  rule(stream != CU_STREAM_LEGACY, CUDA_ERROR_INVALID_HANDLE, "the stream is 1");
  return static_cast<CUstream>(stream);
}

size_t position_in(CUgraph graph, Handle node) {
  for (size_t i = 0; i < live(graph).nodes.size(); ++i) {
    if (graph->nodes[i].get() == node) return i;
  }
  valid(false, "the node is not of this graph");
  std::abort();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// A definition below that differs from the wrapper's declaration does not compile.
#define DECLARE(name, ...) Result name(__VA_ARGS__);
INGOT_HIP_CALLS(DECLARE)

Result hipInit(unsigned flags) { return cuInit(flags); }
Result hipGetLastError() { return std::exchange(last_error, 0); }

Result hipRuntimeGetVersion(int* version) {
  const char* chosen = std::getenv("STAND_IN_VERSION");
  *version = chosen != nullptr ? static_cast<int>(std::strtol(chosen, nullptr, 10)) : 60300000;
  return 0;
}

const char* hipGetErrorName(Result result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}
const char* hipGetErrorString(Result result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "unknown error";
}

Result hipGetDeviceCount(int* count) { SAME_AS(cuDeviceGetCount, count); }
Result hipDeviceSynchronize() { SAME_AS(cuCtxSynchronize); }

Result hipGetDevicePropertiesR0600(DeviceProperties* properties, int device) {
  HIP_CALL(kQuery, {
    *properties = {.shared_bytes = static_cast<size_t>(kRules.most_shared_per_block)};
    std::snprintf(properties->architecture, sizeof properties->architecture, "gfx%x:sramecc+:xnack-",
                  primary_context(device).capability);
  });
}

Result hipGetDevice(int* device) {
  HIP_CALL(kQuery, { *device = current_context()->device; });
}

Result hipSetDevice(int device) {
  HIP_CALL(kQuery, { context_stack().back() = &primary_context(device); });
}

Result hipModuleLoadData(Handle* module, const void* image) { SAME_AS(cuModuleLoadData, module, image); }
Result hipModuleUnload(Handle module) { SAME_AS(cuModuleUnload, module); }
Result hipModuleGetFunction(Handle* function, Handle module, const char* name) {
  SAME_AS(cuModuleGetFunction, function, module, name);
}
Result hipFuncGetAttribute(int* value, int attribute, Handle function) {
  SAME_AS(cuFuncGetAttribute, value, attribute, function);
}

Result hipModuleLaunchKernel(Handle function, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                             unsigned block_z, unsigned shared, Handle stream, void** arguments, void** extra) {
  const KernelNode node{{block_x, block_y, block_z}, extra, function, {x, y, z}, arguments, shared};
  HIP_CALL(kWork, { enqueue(stream_from(stream), node_from(node)); });
}

Result hipModuleLaunchCooperativeKernel(Handle function, unsigned x, unsigned y, unsigned z, unsigned block_x,
                                        unsigned block_y, unsigned block_z, unsigned shared, Handle stream,
                                        void** arguments) {
  const KernelNode node{{block_x, block_y, block_z}, nullptr, function, {x, y, z}, arguments, shared};
  HIP_CALL(kWork, {
    valid(!is_capturing(stream_from(stream)), "a cooperative launch would escape the capture");
    execute(node_from(node, true), false);
  });
}

Result hipMemGetInfo(size_t* free, size_t* total) { SAME_AS(cuMemGetInfo, free, total); }
Result hipMalloc(void** address, size_t size) { SAME_AS(cuMemAlloc, address, size); }
Result hipFree(void* address) { SAME_AS(cuMemFree, address); }
Result hipHostMalloc(void** address, size_t size, unsigned flags) { SAME_AS(cuMemHostAlloc, address, size, flags); }
Result hipHostFree(void* address) { SAME_AS(cuMemFreeHost, address); }
Result hipMemcpyHtoDAsync(void* to, const void* from, size_t size, Handle stream) {
  SAME_AS(cuMemcpyHtoDAsync, to, from, size, stream);
}
Result hipMemcpyDtoHAsync(void* to, const void* from, size_t size, Handle stream) {
  SAME_AS(cuMemcpyDtoHAsync, to, from, size, stream);
}
Result hipMemcpyDtoDAsync(void* to, const void* from, size_t size, Handle stream) {
  SAME_AS(cuMemcpyDtoDAsync, to, from, size, stream);
}
Result hipMemsetD8Async(void* to, unsigned char value, size_t size, Handle stream) {
  SAME_AS(cuMemsetD8Async, to, value, size, stream);
}

Result hipStreamCreateWithFlags(Handle* stream, unsigned flags) { SAME_AS(cuStreamCreate, stream, flags); }
Result hipStreamDestroy(Handle stream) { SAME_AS(cuStreamDestroy, stream); }
Result hipStreamSynchronize(Handle stream) { SAME_AS(cuStreamSynchronize, stream); }
Result hipStreamIsCapturing(Handle stream, int* status) { SAME_AS(cuStreamIsCapturing, stream, status); }
Result hipThreadExchangeStreamCaptureMode(int* mode) { SAME_AS(cuThreadExchangeStreamCaptureMode, mode); }

Result hipStreamGetDevice(Handle stream, int* device) {
  HIP_CALL(kQuery, { *device = context_of(stream_from(stream))->device; });
}

Result hipGraphCreate(Handle* graph, unsigned /*flags*/) {
  HIP_CALL(kWork, { *graph = create<CUgraph_st>("graph"); });
}

Result hipGraphAddKernelNode(Handle* node, Handle graph, const Handle* before, size_t count, const KernelNode* given) {
  HIP_CALL(kWork, {
    auto& nodes = live(static_cast<CUgraph>(graph)).nodes;
    valid(nodes.empty() ? count == 0 : count == 1 && before[0] == nodes.back().get(),
          "the node does not follow the one before it");
    *node = nodes.emplace_back(std::make_unique<CUgraphNode_st>(node_from(*given))).get();
  });
}

Result hipGraphKernelNodeSetParams(Handle node, const KernelNode* given) {
  HIP_CALL(kWork, { *static_cast<CUgraphNode>(node) = node_from(*given); });
}

Result hipGraphExecKernelNodeSetParams(Handle executable, Handle node, const KernelNode* given) {
  HIP_CALL(kWork, {
    CUgraphExec_st& own = live(static_cast<CUgraphExec>(executable));
    own.nodes.at(position_in(own.source, node)) = node_from(*given);
  });
}

Result hipGraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long flags) {
  SAME_AS(cuGraphInstantiateWithFlags, executable, graph, flags);
}
Result hipGraphLaunch(Handle executable, Handle stream) { SAME_AS(cuGraphLaunch, executable, stream); }
Result hipGraphExecDestroy(Handle executable) { SAME_AS(cuGraphExecDestroy, executable); }
Result hipGraphDestroy(Handle graph) { SAME_AS(cuGraphDestroy, graph); }

Result hipEventCreateWithFlags(Handle* event, unsigned flags) { SAME_AS(cuEventCreate, event, flags); }
Result hipEventRecord(Handle event, Handle stream) { SAME_AS(cuEventRecord, event, stream); }
Result hipEventSynchronize(Handle event) { SAME_AS(cuEventSynchronize, event); }
Result hipEventQuery(Handle event) { SAME_AS(cuEventQuery, event); }
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end);
Result hipEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  SAME_AS(cuEventElapsedTime, milliseconds, start, end);
}
Result hipEventDestroy(Handle event) { SAME_AS(cuEventDestroy, event); }
}
#pragma GCC visibility pop

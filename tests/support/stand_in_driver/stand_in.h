// A libcuda.so.1 that runs no kernel, but keeps the driver's books and enforces its documented rules.
// A broken rule gives the driver's error code and is noted as a violation. Device addresses are not host memory.
// libamdhip64.so.6 is the same for HIP. There a context stands for a device, and gfx942's capability is 0x942.
//
// A program that only opens it is steered by the environment:
//   STAND_IN_GPUS     capabilities, as in "90 80" or "0x942"; the default is "90 90", and "none" is none
//   STAND_IN_VERSION  what cuDriverGetVersion or hipRuntimeGetVersion says
//   STAND_IN_CLUSTER  the most blocks in a cluster; the default is 16
//   STAND_IN_REPORT   a file that gets, at exit, a line for each violation, leak and count of calls
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
#include <cuda.h>

// Headers before CUDA 13 give this name to the older call.
#undef cuStreamGetCaptureInfo
#define cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v3

namespace stand_in {

using Triple = std::array<unsigned, 3>;

struct KernelFacts {
  std::vector<size_t> parameter_sizes;
  int static_shared_bytes = 0;
  unsigned most_threads = 1024;
};

struct Image {
  int capability = 0;
  std::map<std::string, KernelFacts> kernels;
  bool compiles_at_load = false;
};

struct Launch {
  std::string kernel;
  Triple grid;
  Triple block;
  unsigned shared_bytes;
  Triple cluster = {1, 1, 1};
  bool cooperative = false;
  bool overlaps = false;
  std::vector<std::string> arguments;
  int device = -1;
  bool from_graph = false;
};

// What the stand-in keeps in a CUtensorMap.
struct EncodedMap {
  uint64_t mark;
  uint64_t flags;  // Bit 21 is set, as a real driver sets it.
  CUdeviceptr address;
  uint64_t sizes[5];
  uint64_t strides[4];
  uint16_t box[5];
  uint8_t steps[5];
  uint8_t rank, type, swizzle, fill;
  uint16_t pixels;
};

// What has happened since the last reset.
struct History {
  std::vector<std::string> calls;
  std::vector<Launch> launches;  // Those that ran, not those that were only captured.
  std::vector<std::string> violations;
};

const History& history();
// Also forgets a planned failure and a lost context.
void reset_history();
// One entry for each object that has not been destroyed, such as "module", in sorted order.
std::vector<std::string> live_objects();

// Makes these bytes load as a module. Other images must be real cubins.
void define_image(const void* address, const Image& image);
void set_capability(int device, int capability);

// The call after the next `calls_before` returns `result`. A call that undoes something still takes effect, as when the
// real driver reports an earlier error. With `sticky`, all later work on any context fails in the same way.
void plan_failure(size_t calls_before, CUresult result, bool sticky = false);

// Runs `action` once, just before this thread's next call of that name, as if another thread had got in first.
void interpose(const std::string& call, std::function<void()> action);

// Plays every kernel from now on. It gets the address of each argument's value, or for a pointer the host's view of its
// memory, and must not call the driver.
extern "C" void stand_in_play_kernels(void (*player)(void* const* arguments));

}  // namespace stand_in

#pragma GCC visibility pop

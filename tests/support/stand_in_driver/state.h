#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "tests/support/stand_in_driver/stand_in.h"

// cuda.h leaves its handles' types for the driver to define.
struct CUctx_st {
  int device;
  int capability;
  int references = 0;
};

namespace stand_in {

struct Object {
  virtual ~Object() = default;
  const char* kind = nullptr;
  CUcontext context = nullptr;
};

}  // namespace stand_in

struct CUfunc_st {
  std::string name;
  stand_in::KernelFacts facts;
  int most_dynamic_shared;
  bool large_clusters = false;
  CUcontext context;
};

struct CUmod_st : stand_in::Object {
  std::map<std::string, CUfunc_st> functions;
};

struct CUgraphNode_st {
  CUfunction function;
  stand_in::Launch launch;
  std::function<void()> transfer;  // Instead of a launch.
};

struct CUgraph_st : stand_in::Object {
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
};

struct CUgraphExec_st : stand_in::Object {
  CUgraph source;
  std::vector<CUgraphNode_st> nodes;
};

struct CUstream_st : stand_in::Object {
  struct Capture {
    CUstreamCaptureMode mode;
    std::thread::id thread;
    bool invalidated = false;
    std::vector<std::unique_ptr<CUgraphNode_st>> nodes;
    CUgraphNode last = nullptr;
  };

  bool blocking = false;
  std::optional<Capture> capture;
};

struct CUevent_st : stand_in::Object {
  // Work is taken to run until somebody waits for it.
  std::optional<CUstream> pending_on;
  bool captured = false;
};

namespace stand_in {

// What the vendors do differently.
struct Rules {
  int most_shared_per_block;
  int shared_without_asking;
  bool always_has_context;  // Each is retained for good, and a thread starts in the first.
  void (*check_grid)(const Launch& launch);
  Image (*read_image)(const void* image);
  bool (*runs_on)(const Image& image, int capability);
};
extern const Rules kRules;

inline constexpr uint64_t kMapMark = 0x70616d726f736e74;

struct State {
  bool initialised = false;
  std::vector<CUctx_st> contexts;
  std::map<const void*, std::unique_ptr<Object>> objects;
  std::map<const void*, Image> images;
  History history;
  void (*kernel_player)(void* const* arguments) = nullptr;
};
State& state();

// Refuses the call under way unless the condition holds.
void rule(bool holds, CUresult otherwise, const std::string& what);
inline void valid(bool holds, const std::string& what) { rule(holds, CUDA_ERROR_INVALID_VALUE, what); }
// Ends the call with a result that is no fault of the caller's.
[[noreturn]] void answer(CUresult result);

enum class Kind : uint8_t { kQuery, kWork, kUndo };
// Runs the body of a driver call. Work needs a current context.
CUresult call(const char* name, Kind kind, const std::function<void()>& body);
#define STAND_IN_CALL(kind, ...) return ::stand_in::call(__func__, ::stand_in::Kind::kind, [&] __VA_ARGS__)

// The history gives this thread's next call this name instead of its own.
void rename_next_call(const char* name);

std::vector<CUcontext>& context_stack();
CUcontext current_context();
CUctx_st& primary_context(CUdevice device);
CUcontext context_of(CUstream stream);

template <class T>
T* create(const char* kind) {
  auto object = std::make_unique<T>();
  T* handle = object.get();
  handle->kind = kind;
  handle->context = current_context();
  state().objects[handle] = std::move(object);
  return handle;
}

// The object, which must be alive and in the current context.
template <class T>
T& live(T* handle) {
  rule(state().objects.contains(handle), CUDA_ERROR_INVALID_HANDLE, "the handle is not alive");
  rule(handle->context == current_context(), CUDA_ERROR_INVALID_CONTEXT, "the handle is of another context");
  return *handle;
}

template <class T>
void destroy(T* handle) {
  state().objects.erase(&live(handle));
}

template <class T>
std::vector<T*> all() {
  std::vector<T*> found;
  for (const auto& [handle, object] : state().objects) {
    if (auto* typed = dynamic_cast<T*>(object.get())) found.push_back(typed);
  }
  return found;
}

// For calls that may synchronise behind a capture's back, such as allocation.
void check_no_capture_forbids();
// Runs the node, or adds it to the stream's capture.
void enqueue(CUstream stream, const CUgraphNode_st& node);
bool is_capturing(CUstream stream);
// Checks a launch, and copies its arguments by the sizes in the image.
CUgraphNode_st node_of(CUfunction function, Launch launch, void** arguments);
void execute(const CUgraphNode_st& node, bool from_graph);
// A word that looks like a device address must be a live one of the current context.
// Gives the host's view of that memory, or else null.
void* check_if_address(uint64_t word);
template <class T>
T read(const char* place) {
  T value;
  std::memcpy(&value, place, sizeof value);
  return value;
}

Image read_cubin(const void* image);
Image read_ptx(const void* text);

}  // namespace stand_in

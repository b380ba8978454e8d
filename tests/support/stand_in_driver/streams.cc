// Streams, events, and the rules of capture.
#include <utility>

#include "tests/support/stand_in_driver/state.h"

using namespace stand_in;

namespace {

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

bool is_legacy(CUstream stream) { return stream == nullptr || stream == CU_STREAM_LEGACY; }
bool is_default(CUstream stream) { return is_legacy(stream) || stream == CU_STREAM_PER_THREAD; }

// Invalidates each capture that objects to the call, and then refuses it.
void forbid_during(const std::function<bool(const CUstream_st&)>& objects, CUresult result, const char* what) {
  bool allowed = true;
  for (CUstream stream : all<CUstream_st>()) {
    if (!stream->capture || !objects(*stream)) continue;
    stream->capture->invalidated = true;
    allowed = false;
  }
  rule(allowed, result, what);
}

void finish_work(const std::function<bool(const CUevent_st&)>& is_waited_for) {
  for (CUevent event : all<CUevent_st>()) {
    if (event->context == current_context() && is_waited_for(*event)) event->pending_on.reset();
  }
}

CUstreamCaptureStatus capture_status(CUstream stream) {
  if (!is_capturing(stream)) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

}  // namespace

void stand_in::check_no_capture_forbids() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  const auto objects = [](const CUstream_st& stream) {
    const CUstreamCaptureMode mode = stream.capture->mode;
    if (stream.capture->thread == std::this_thread::get_id()) return mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  };
  forbid_during(objects, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call is unsafe during a capture");
}

CUcontext stand_in::context_of(CUstream stream) {
  rule(is_default(stream) || state().objects.contains(stream), CUDA_ERROR_INVALID_HANDLE, "there is no such stream");
  return is_default(stream) ? current_context() : stream->context;
}

bool stand_in::is_capturing(CUstream stream) {
  if (is_legacy(stream)) {
    forbid_during([](const CUstream_st& other) { return other.blocking && other.context == current_context(); },
                  CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would wait for a capturing one");
  }
  return !is_default(stream) && live(stream).capture.has_value();
}

void stand_in::enqueue(CUstream stream, const CUgraphNode_st& node) {
  if (!is_capturing(stream)) return execute(node, false);
  CUstream_st::Capture& capture = *stream->capture;
  rule(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was invalidated");
  capture.last = capture.nodes.emplace_back(std::make_unique<CUgraphNode_st>(node)).get();
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  const Kind kind = thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED ? Kind::kUndo : Kind::kQuery;
  return call(__func__, kind, [&] { std::swap(*mode, thread_mode); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  STAND_IN_CALL(kWork, {
    *stream = create<CUstream_st>("stream");
    (*stream)->blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  });
}

CUresult cuStreamDestroy(CUstream stream) {
  STAND_IN_CALL(kUndo, {
    rule(!live(stream).capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream's capture was never ended");
    destroy(stream);
  });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  STAND_IN_CALL(kQuery, { *context = context_of(stream); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  STAND_IN_CALL(kWork, {
    if (is_capturing(stream)) stream->capture->invalidated = true;
    rule(!is_capturing(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
    check_no_capture_forbids();
    finish_work([&](const CUevent_st& event) { return event.pending_on == stream; });
  });
}

CUresult cuCtxSynchronize() {
  STAND_IN_CALL(kWork, {
    forbid_during([](const CUstream_st& stream) { return stream.context == current_context(); },
                  CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream of the context is being captured");
    finish_work([](const CUevent_st&) { return true; });
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  STAND_IN_CALL(kWork, {
    rule(!is_default(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a default stream cannot be captured");
    rule(!is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
    stream->capture = CUstream_st::Capture{mode, std::this_thread::get_id()};
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  STAND_IN_CALL(kUndo, {
    rule(is_capturing(stream), CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
    CUstream_st::Capture capture = *std::exchange(stream->capture, std::nullopt);
    *graph = nullptr;
    rule(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.thread == std::this_thread::get_id(),
         CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    if (capture.invalidated) answer(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    *graph = create<CUgraph_st>("graph");
    (*graph)->nodes = std::move(capture.nodes);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  STAND_IN_CALL(kWork, { *status = capture_status(stream); });
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/, CUgraph* /*graph*/,
                                const CUgraphNode** nodes, const CUgraphEdgeData** edges, size_t* count) {
  STAND_IN_CALL(kWork, {
    static const CUgraphEdgeData kPlainEdge{};
    *status = capture_status(stream);
    if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    if (nodes != nullptr) *nodes = &stream->capture->last;
    if (edges != nullptr) *edges = &kPlainEdge;
    if (count != nullptr) *count = stream->capture->last != nullptr ? 1 : 0;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  STAND_IN_CALL(kWork, { *event = create<CUevent_st>("event"); });
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  STAND_IN_CALL(kWork, {
    live(event).captured = is_capturing(stream);
    event->pending_on = stream;
  });
}

// cuda.h may rename this to a later version, which the oldest supported driver lacks.
#undef cuEventElapsedTime
extern "C" __attribute__((visibility("default"))) CUresult cuEventElapsedTime(float* milliseconds, CUevent start,
                                                                              CUevent end) {
  STAND_IN_CALL(kWork, {
    rule(!live(start).pending_on && !live(end).pending_on, CUDA_ERROR_NOT_READY, "an event has not been waited for");
    *milliseconds = 0;
  });
}

CUresult cuEventQuery(CUevent event) {
  STAND_IN_CALL(kWork, {
    rule(!live(event).captured, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
    check_no_capture_forbids();
    if (event->pending_on) answer(CUDA_ERROR_NOT_READY);
  });
}

CUresult cuEventSynchronize(CUevent event) {
  STAND_IN_CALL(kWork, {
    rule(!live(event).captured, CUDA_ERROR_CAPTURED_EVENT, "the event was recorded in a capture");
    check_no_capture_forbids();
    event->pending_on.reset();
  });
}

CUresult cuEventDestroy(CUevent event) {
  STAND_IN_CALL(kUndo, { destroy(event); });
}

// Streams, events and graphs. `queue.c` decides when their work runs.

#include <pthread.h>

#include "driver.h"

typedef struct Graph {
  Object head;
  Works works;
  Stream *origin;
  CUstreamCaptureMode mode;
  pthread_t thread;
  bool open, spoiled, has_blocking_stream;
} Graph;

static Stream legacy[GPUS] = {{{.gpu = 0}, .legacy = true}, {{.gpu = 1}, .legacy = true}};
static __thread Stream *per_thread[GPUS];  // never freed, since its work may outlive the thread
static __thread CUstreamCaptureMode thread_mode;
static uint64_t tickets;
static int open_captures;

Stream *stream_of(CUstream handle) {
  if (!handle) handle = null_is_per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle != CU_STREAM_LEGACY && handle != CU_STREAM_PER_THREAD) return find(STREAM, handle);
  int gpu = current()->gpu;
  if (handle == CU_STREAM_LEGACY) return &legacy[gpu];
  if (!per_thread[gpu]) *(per_thread[gpu] = malloc(sizeof(Stream))) = (Stream){{.gpu = gpu}, true};
  return per_thread[gpu];
}

static Graph *open_capture(Graph *graph) { return graph && graph->open ? graph : NULL; }

bool is_capturing(const Stream *stream) { return open_capture(stream->capture); }

static CUresult spoil(Graph *capture, CUresult error) {
  capture->spoiled = true;
  return error;
}

// The capture that a use of this stream would implicitly wait for.
static Graph *capture_in_the_way(const Stream *stream) {
  for (Object *object = objects; object && open_captures && stream->legacy; object = object->next)
    if (object->kind == GRAPH && object->gpu == stream->head.gpu && ((Graph *)object)->open &&
        ((Graph *)object)->has_blocking_stream)
      return (Graph *)object;
  return NULL;
}

// The rules are those given for cuThreadExchangeStreamCaptureMode.
static bool forbids_unsafe_calls(const Graph *graph) {
  if (!graph->open || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
  if (pthread_equal(graph->thread, pthread_self()))
    return graph->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return graph->mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == graph->mode;
}

CUresult refuse_if_unsafe_in_capture(void) {
  for (Object *object = objects; object && open_captures; object = object->next)
    if (object->kind == GRAPH && forbids_unsafe_calls((Graph *)object))
      return spoil((Graph *)object, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return CUDA_SUCCESS;
}

CUresult submit(CUstream handle, Work work) {
  Stream *stream = work.stream = stream_of(handle);
  REQUIRE(stream && stream->head.gpu == current()->gpu, INVALID_HANDLE);
  Graph *capture = capture_in_the_way(stream);
  if (capture) return spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  work.ticket = ++tickets;
  if ((capture = open_capture(stream->capture))) {
    REQUIRE(!capture->spoiled, STREAM_CAPTURE_INVALIDATED);
    append(&capture->works, work);
  } else {
    enqueue(work);
  }
  return CUDA_SUCCESS;
}

static CUresult check_idle_question(Stream *stream) {
  REQUIRE(stream, INVALID_HANDLE);
  Graph *capture = capture_in_the_way(stream);
  if (capture) return spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  capture = open_capture(stream->capture);
  if (capture) return spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return refuse_if_unsafe_in_capture();
}

CUresult finish(Stream *stream) {
  for (size_t i = 0; i < queue.count; i++) queue.items[i].due = holds_up(&queue.items[i], stream);
  return run_due();
}

CUresult finish_all(void) {
  for (Object *object = objects; object; object = object->next)
    if (object->kind == GRAPH && object->gpu == current()->gpu && ((Graph *)object)->open)
      return spoil((Graph *)object, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return finish(NULL);
}

CUresult cuStreamCreate(CUstream *handle, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(flags <= CU_STREAM_NON_BLOCKING, INVALID_VALUE);
  Stream *stream = create(STREAM, sizeof *stream);
  stream->blocking = flags == CU_STREAM_DEFAULT;
  *handle = (CUstream)stream;
  return CUDA_SUCCESS;
}

// Only the special handles need a current context.
CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
  ENTER(handle > CU_STREAM_PER_THREAD ? NEEDS_INIT : NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  REQUIRE(stream, INVALID_HANDLE);
  *context = &contexts[stream->head.gpu];
  return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream handle, unsigned *flags) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  REQUIRE(stream, INVALID_HANDLE);
  *flags = stream->blocking || stream->legacy ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  TRY(check_idle_question(stream));
  return finish(stream);
}

CUresult cuStreamQuery(CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  TRY(check_idle_question(stream));
  for (size_t i = 0; i < queue.count; i++) REQUIRE(!holds_up(&queue.items[i], stream), NOT_READY);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *handle, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(flags < 8, INVALID_VALUE);
  Event *event = create(EVENT, sizeof *event);
  event->timed = !(flags & CU_EVENT_DISABLE_TIMING);
  *handle = (CUevent)event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  Event *event = find(EVENT, handle);
  REQUIRE(event && event->head.gpu == current()->gpu, INVALID_HANDLE);
  TRY(submit(stream, (Work){0}));
  event->ticket = tickets;
  event->stream = stream_of(stream);
  event->capture = open_capture(event->stream->capture);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent awaited, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  Event *event = find(EVENT, awaited);
  Stream *stream = stream_of(handle);
  REQUIRE(event && stream, INVALID_HANDLE);
  Graph *ours = open_capture(stream->capture), *theirs = open_capture(event->capture);
  if (ours && !theirs) return spoil(ours, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  if (ours && ours != theirs) return spoil(ours, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  if (theirs && stream->legacy) return spoil(theirs, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (theirs) {
    stream->capture = theirs;
    theirs->has_blocking_stream |= stream->blocking;
  }
  bool awaits_legacy = event->stream && event->stream->legacy;
  return submit(handle, (Work){.awaits = event->ticket, .awaits_legacy = awaits_legacy});
}

static CUresult pending_work(CUevent handle, Work **work) {
  Event *event = find(EVENT, handle);
  REQUIRE(event, INVALID_HANDLE);
  REQUIRE(!event->capture, CAPTURED_EVENT);
  TRY(refuse_if_unsafe_in_capture());
  *work = NULL;
  for (size_t i = 0; i < queue.count; i++)
    if (queue.items[i].ticket == event->ticket) *work = &queue.items[i];
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  Work *work;
  TRY(pending_work(event, &work));
  return work ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER(NEEDS_CONTEXT);
  Work *work;
  TRY(pending_work(event, &work));
  if (work) work->due = true;
  return run_due();
}

// Each piece of work takes a millisecond.
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  ENTER(NEEDS_CONTEXT);
  Event *events[] = {(Event *)start, (Event *)end};
  for (int i = 0; i < 2; i++) {
    Work *work;
    TRY(pending_work((CUevent)events[i], &work));
    REQUIRE(events[i]->timed && events[i]->stream, INVALID_HANDLE);
    REQUIRE(!work, NOT_READY);
  }
  *milliseconds = (int64_t)(events[1]->ticket - events[0]->ticket);
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  ENTER(NEEDS_INIT);
  CUstreamCaptureMode previous = thread_mode;
  thread_mode = *mode;
  *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  REQUIRE(stream, INVALID_HANDLE);
  REQUIRE(!stream->legacy, STREAM_CAPTURE_UNSUPPORTED);
  REQUIRE(!open_capture(stream->capture), ILLEGAL_STATE);
  Graph *graph = stream->capture = create(GRAPH, sizeof *graph);
  graph->origin = stream;
  graph->mode = mode;
  graph->thread = pthread_self();
  graph->has_blocking_stream = stream->blocking;
  graph->open = true;
  open_captures++;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  REQUIRE(stream, INVALID_HANDLE);
  REQUIRE(!capture_in_the_way(stream), STREAM_CAPTURE_IMPLICIT);
  Graph *capture = open_capture(stream->capture);
  *status = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE + capture->spoiled : 0;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *result) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  REQUIRE(stream, INVALID_HANDLE);
  Graph *graph = open_capture(stream->capture);
  REQUIRE(graph, ILLEGAL_STATE);
  REQUIRE(graph->origin == stream, STREAM_CAPTURE_UNMATCHED);
  REQUIRE(graph->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
              pthread_equal(graph->thread, pthread_self()),
          STREAM_CAPTURE_WRONG_THREAD);
  graph->open = false;
  open_captures--;
  CUresult status = graph->spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  // The graph keeps what its origin waits for, with the later of two branches first.
  Works rest = graph->works;
  for (size_t i = 0; i < rest.count; i++) rest.items[i].due = rest.items[i].stream == stream;
  graph->works = take_due(&rest);
  for (size_t i = 0; i < rest.count && !status; i++)
    if (rest.items[i].run) status = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  free(rest.items);
  if (status) destroy(graph);
  *result = status ? NULL : (CUgraph)graph;
  return status;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph handle,
                                     unsigned long long flags) {
  ENTER(NEEDS_CONTEXT);
  Graph *graph = find(GRAPH, handle);
  REQUIRE(graph, INVALID_VALUE);
  Graph *executable = create(GRAPH_EXEC, sizeof *executable);
  executable->works = graph->works;
  *result = (CUgraphExec)executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  Graph *graph = find(GRAPH_EXEC, handle);
  REQUIRE(graph, INVALID_VALUE);
  for (size_t i = 0; i < graph->works.count; i++)
    if (graph->works.items[i].run) TRY(submit(stream, graph->works.items[i]));
  return CUDA_SUCCESS;
}

#define DESTRUCTOR(name, Handle, KIND, ERROR) \
  CUresult name(Handle handle) {              \
    ENTER(NEEDS_CONTEXT);                     \
    REQUIRE(find(KIND, handle), ERROR);       \
    destroy(handle);                          \
    return CUDA_SUCCESS;                      \
  }

DESTRUCTOR(cuStreamDestroy, CUstream, STREAM, INVALID_HANDLE)
DESTRUCTOR(cuEventDestroy, CUevent, EVENT, INVALID_HANDLE)
DESTRUCTOR(cuGraphDestroy, CUgraph, GRAPH, INVALID_VALUE)
DESTRUCTOR(cuGraphExecDestroy, CUgraphExec, GRAPH_EXEC, INVALID_VALUE)

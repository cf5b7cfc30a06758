// The GPUs, memory, streams and events.

#include "runtime.h"

#include <stdio.h>

HipControls stand_in_hip_controls = {.version = 60342134};
const char *const ARCHITECTURES[GPUS] = {"gfx942:sramecc+:xnack-", "gfx1100"};

static __thread CUresult last_error;

CUresult noted(CUresult status) { return status ? last_error = status : status; }

static CUresult use(int gpu) {
  REQUIRE(gpu >= 0 && gpu < stand_in_controls.gpus, INVALID_DEVICE);
  CUcontext context = &contexts[gpu];
  if (!context->retained) TRY(cuDevicePrimaryCtxRetain(&context, gpu));
  return cuCtxSetCurrent(context);
}

// Any call starts the runtime, and a thread begins on the first GPU.
CUresult start(void) {
  if (current()) return CUDA_SUCCESS;
  TRY(cuInit(0));
  return use(0);
}

CUresult hipGetLastError(void) {
  CUresult status = last_error;
  last_error = CUDA_SUCCESS;
  return status;
}

const char *hipGetErrorString(CUresult status) { return "what the stand-in was told to fail with"; }

CUresult hipRuntimeGetVersion(int *version) {
  *version = stand_in_hip_controls.version;
  return CUDA_SUCCESS;
}

CUresult hipInit(unsigned flags) {
  HIP_ENTER;
  return noted(cuInit(flags));
}

CUresult hipGetDeviceCount(int *count) {
  *count = 0;
  HIP_ENTER;
  return cuDeviceGetCount(count);
}

// These two work after a kernel's crash too.
CUresult hipGetDevice(int *gpu) {
  TRY(start());
  *gpu = current()->gpu;
  return CUDA_SUCCESS;
}

CUresult hipSetDevice(int gpu) {
  TRY(start());
  return use(gpu);
}

// `hipDeviceProp_tR0600`, by the offsets of the members that the stand-in fills.
#define AT(offset, members) struct { char before##offset[offset]; members; }
typedef union {
  char name[256], whole[1472];
  AT(288, size_t memory);
  AT(296, size_t shared_bytes);
  AT(308, int warp_size);
  AT(320, int threads; int block[3]; int grid[3]);
  AT(388, int units);
  AT(688, int cooperative);
  AT(1160, char architecture[256]);
} Properties;

CUresult hipGetDevicePropertiesR0600(Properties *p, int gpu) {
  HIP_ENTER;
  memset(p, 0, sizeof *p);
  TRY(cuDeviceGetName(p->name, sizeof p->name, gpu));
  p->memory = TOTAL_MEMORY, p->shared_bytes = SHARED_BYTES, p->warp_size = gpu ? 32 : 64;
  p->threads = p->block[0] = p->block[1] = p->block[2] = MOST_THREADS;
  p->grid[0] = INT32_MAX, p->grid[1] = p->grid[2] = UINT16_MAX;
  p->units = MULTIPROCESSORS, p->cooperative = true;
  strcpy(p->architecture, ARCHITECTURES[gpu]);
  return CUDA_SUCCESS;
}

CUresult check_stream(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) mistake("ROCm 6 would have followed the stream handle 1");
  REQUIRE(stream_of(stream), CONTEXT_IS_DESTROYED);
  return CUDA_SUCCESS;
}

// A call that is the driver's but for its name.
#define SAME(name, parameters, call) \
  CUresult name parameters {         \
    HIP_ENTER;                       \
    return noted(call);              \
  }
#define ON_STREAM(name, parameters, call) SAME(name, parameters, check_stream(stream) ?: call)

SAME(hipDeviceSynchronize, (void), cuCtxSynchronize())
SAME(hipMemGetInfo, (size_t *free, size_t *total), cuMemGetInfo(free, total))
SAME(hipMalloc, (CUdeviceptr *p, size_t size), size ? cuMemAlloc(p, size) : (*p = 0))
SAME(hipMallocManaged, (CUdeviceptr *p, size_t size, int flags), cuMemAllocManaged(p, size, flags))
SAME(hipFree, (CUdeviceptr p), p ? cuMemFree(p) : 0)
SAME(hipHostFree, (void *p), p ? cuMemFreeHost(p) : 0)
SAME(hipStreamCreateWithFlags, (CUstream *stream, unsigned flags), cuStreamCreate(stream, flags))
SAME(hipEventCreateWithFlags, (CUevent *event, unsigned flags), cuEventCreate(event, flags))
SAME(hipEventDestroy, (CUevent event), cuEventDestroy(event))
SAME(hipEventElapsedTime, (float *ms, CUevent a, CUevent b), cuEventElapsedTime(ms, a, b))
SAME(hipThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode),
     *mode > CU_STREAM_CAPTURE_MODE_RELAXED ? CUDA_ERROR_INVALID_VALUE
                                            : cuThreadExchangeStreamCaptureMode(mode))
ON_STREAM(hipStreamDestroy, (CUstream stream), cuStreamDestroy(stream))
ON_STREAM(hipStreamQuery, (CUstream stream), cuStreamQuery(stream))
ON_STREAM(hipStreamSynchronize, (CUstream stream), cuStreamSynchronize(stream))
ON_STREAM(hipStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
          flags ? CUDA_ERROR_INVALID_VALUE : cuStreamWaitEvent(stream, event, 0))
ON_STREAM(hipStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status),
          cuStreamIsCapturing(stream, status))
ON_STREAM(hipStreamBeginCapture, (CUstream stream, int mode), cuStreamBeginCapture(stream, mode))
ON_STREAM(hipStreamEndCapture, (CUstream stream, CUgraph *made), cuStreamEndCapture(stream, made))
ON_STREAM(hipEventRecord, (CUevent event, CUstream stream), cuEventRecord(event, stream))
ON_STREAM(hipMemsetD8Async, (CUdeviceptr p, unsigned char value, size_t count, CUstream stream),
          cuMemsetD8Async(p, value, count, stream))
ON_STREAM(hipMemsetD16Async, (CUdeviceptr p, unsigned short value, size_t count, CUstream stream),
          cuMemsetD16Async(p, value, count, stream))
ON_STREAM(hipMemsetD32Async, (CUdeviceptr p, int value, size_t count, CUstream stream),
          cuMemsetD32Async(p, value, count, stream))

CUresult hipHostMalloc(void **address, size_t size, unsigned flags) {
  HIP_ENTER;
  REQUIRE(flags >> 30 != 3, INVALID_VALUE);  // both coherent and not
  stand_in_hip_controls.host_flags = flags;
  *address = NULL;
  return size ? noted(cuMemHostAlloc(address, size, 0)) : CUDA_SUCCESS;
}

// Any kind but `hipMemcpyDefault` must match the addresses. Its low bit says that the target is the
// device's, and the next that the source is.
CUresult hipMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, int kind, CUstream stream) {
  HIP_ENTER;
  TRY(check_stream(stream));
  REQUIRE(kind >= 0 && kind <= 4, INVALID_MEMCPY_DIRECTION);
  if (kind != 4 && kind != !!(to & DEVICE_BIT) + 2 * !!(from & DEVICE_BIT))
    mistake("a copy's kind did not match its addresses");
  return size ? noted(cuMemcpyAsync(to, from, size, stream)) : CUDA_SUCCESS;
}

typedef struct {
  enum { UNREGISTERED, ON_HOST, ON_DEVICE, IN_BOTH } type;
  int gpu;
  CUdeviceptr on_device, on_host;
  int is_managed;
  unsigned flags;
} PointerAttributes;

CUresult hipPointerGetAttributes(PointerAttributes *found, CUdeviceptr address) {
  HIP_ENTER;
  Memory *memory = memory_at(address);
  REQUIRE(address && (memory || !stand_in_hip_controls.refuses_unknown_addresses), INVALID_VALUE);
  *found = (PointerAttributes){UNREGISTERED, CU_DEVICE_INVALID};
  if (!memory) return CUDA_SUCCESS;
  bool managed = memory->place == MANAGED, pinned = memory->place == PINNED;
  *found = (PointerAttributes){managed ? IN_BOTH : pinned ? ON_HOST : ON_DEVICE, memory->head.gpu,
                               address, managed || pinned ? address : 0, managed};
  return CUDA_SUCCESS;
}

// This call looks the handle up before it follows it, so any number may be tried.
CUresult hipStreamGetDevice(CUstream stream, int *gpu) {
  HIP_ENTER;
  Object *object = objects;
  while (object && (object != (Object *)stream || object->kind != STREAM)) object = object->next;
  REQUIRE(object || stream <= CU_STREAM_PER_THREAD, CONTEXT_IS_DESTROYED);
  TRY(check_stream(stream));
  *gpu = stream_of(stream)->head.gpu;
  return CUDA_SUCCESS;
}

// The runtime reads the stream on which the event was last recorded, whatever has become of it.
static CUresult check_its_stream(CUevent handle) {
  Event *event = find(EVENT, handle);
  REQUIRE(event, INVALID_HANDLE);
  if (!event->stream || event->stream->head.kind != STREAM) return CUDA_SUCCESS;
  if (!event->stream->head.live) mistake("an event was asked about after its stream was destroyed");
  if (!is_capturing(event->stream)) return CUDA_SUCCESS;
  cuStreamQuery((CUstream)event->stream);  // which spoils the capture
  return CUDA_ERROR_CAPTURED_EVENT;
}

SAME(hipEventQuery, (CUevent event), check_its_stream(event) ?: cuEventQuery(event))
SAME(hipEventSynchronize, (CUevent event), check_its_stream(event) ?: cuEventSynchronize(event))

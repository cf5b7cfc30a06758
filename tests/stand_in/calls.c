// What every call goes through, and how cuda-python finds the calls.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "driver.h"

// It starts as the oldest driver of the installed wheels' major release.
Controls stand_in_controls = {
    .version = CUDA_VERSION / 1000 * 1000, .gpus = GPUS, .capabilities = {86, 86}};
Object *objects;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;  // `hip/` calls in
static bool initialised, forked;

static void notice_fork(void) { forked = initialised; }

__attribute__((constructor)) static void load(void) {
  pthread_atfork(NULL, NULL, notice_fork);
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");  // Only the number of its items counts.
  if (visible) stand_in_controls.gpus = !*visible ? 0 : strchr(visible, ',') ? GPUS : 1;
}

CUresult enter(const char *call, Needs needs) {
  pthread_mutex_lock(&lock);
  Controls *c = &stand_in_controls;
  if (c->failure_countdown && !strncmp(call, c->failing_call, strlen(c->failing_call)) &&
      !--c->failure_countdown)
    return c->failure;
  REQUIRE(!forked && (initialised || needs == NEEDS_NOTHING), NOT_INITIALIZED);
  if (needs != NEEDS_CONTEXT) return CUDA_SUCCESS;
  REQUIRE(current(), INVALID_CONTEXT);
  REQUIRE(current()->retained, CONTEXT_IS_DESTROYED);
  return current()->sticky;
}

void leave(CUresult *entered) { pthread_mutex_unlock(&lock); }

void mistake(const char *what) {
  snprintf(stand_in_controls.mistake, sizeof stand_in_controls.mistake, "%s", what);
}

void *create(Kind kind, size_t size) {
  Object *object = calloc(1, size);
  *object = (Object){kind, current()->gpu, true, objects};
  return objects = object;
}

// The driver follows a handle unchecked, so a stale or made-up one may crash it.
void *find(Kind kind, const void *handle) {
  for (Object *object = objects; object; object = object->next)
    if (object == handle && object->kind == kind) return object;
  if (handle) mistake("the driver was given a handle that does not exist");
  return NULL;
}

void destroy(void *handle) {
  Object **link = &objects;
  while (*link != handle) link = &(*link)->next;
  (*link)->live = false;
  *link = (*link)->next;
}

int stand_in_count(Kind kind) {
  int count = 0;
  for (Object *object = objects; object; object = object->next) count += object->kind == kind;
  return count;
}

CUresult cuInit(unsigned flags) {
  ENTER(NEEDS_NOTHING);
  REQUIRE(!flags, INVALID_VALUE);
  REQUIRE(stand_in_controls.gpus, NO_DEVICE);
  initialised = true;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = stand_in_controls.version;
  return CUDA_SUCCESS;
}

// NVRTC asks for this whenever a driver is installed, and copes with a refusal.
CUresult cuGetExportTable(const void **table, const CUuuid *id) { return CUDA_ERROR_NOT_SUPPORTED; }

// For the driver's functions that the stand-in lacks.
static CUresult unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }

// In a function's per-thread form, the null stream is the calling thread's own. These functions
// take at most eleven arguments, and no floats.
__thread bool null_is_per_thread;
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k
#define PER_THREAD(name)                                                 \
  CUresult name##_ptsz(WORDS) {                                          \
    CUresult (*volatile legacy)(WORDS) = (void *)name;                   \
    null_is_per_thread = true;                                           \
    CUresult status = legacy(a, b, c, d, e, f, g, h, i, j, k);           \
    null_is_per_thread = false;                                          \
    return status;                                                       \
  }
PER_THREAD(cuEventRecord)
PER_THREAD(cuGraphLaunch)
PER_THREAD(cuLaunchCooperativeKernel)
PER_THREAD(cuLaunchKernel)
PER_THREAD(cuLaunchKernelEx)
PER_THREAD(cuMemAllocAsync)
PER_THREAD(cuMemFreeAsync)
PER_THREAD(cuMemcpyAsync)
PER_THREAD(cuMemsetD8Async)
PER_THREAD(cuMemsetD16Async)
PER_THREAD(cuMemsetD32Async)
PER_THREAD(cuStreamBeginCapture_v2)
PER_THREAD(cuStreamEndCapture)
PER_THREAD(cuStreamGetCtx)
PER_THREAD(cuStreamGetFlags)
PER_THREAD(cuStreamIsCapturing)
PER_THREAD(cuStreamQuery)
PER_THREAD(cuStreamSynchronize)
PER_THREAD(cuStreamWaitEvent)

// Each signature that a function has had, oldest first, as `__init__.py` reads them from NVIDIA's
// typedefs. The library calls the second one `name_v2`.
static const struct {
  const char *name;
  int since;
  bool per_thread;
} FORMS[] = {
#include "forms.h"
};

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *found) {
  *function = NULL;
  REQUIRE(version <= stand_in_controls.version, INVALID_VALUE);
  REQUIRE(flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, INVALID_VALUE);
  bool known = false, per_thread = false;
  int form = 0;
  for (size_t i = 0; i < COUNT(FORMS); i++) {
    if (FORMS[i].since > stand_in_controls.version || strcmp(name, FORMS[i].name)) continue;
    known = true;
    if (FORMS[i].since > version) continue;
    form += !FORMS[i].per_thread;
    per_thread |= FORMS[i].per_thread && flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  }
  if (found)
    *found = form    ? CU_GET_PROC_ADDRESS_SUCCESS
             : known ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT
                     : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  if (!form) return CUDA_SUCCESS;
  char symbol[128], suffix[16] = "";
  if (form > 1) snprintf(suffix, sizeof suffix, "_v%d", form);
  snprintf(symbol, sizeof symbol, "%s%s%s", name, suffix, per_thread ? "_ptsz" : "");
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), symbol) ?: unsupported;
  return CUDA_SUCCESS;
}

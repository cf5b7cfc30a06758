// The calls of the CUDA runtime that CuPy makes to allocate and launch. See `cupy_runtime.py`.
// Each has the signature that Cython gives it, in which an `object` is a new reference.

#include <dlfcn.h>

#include "driver.h"

void *stand_in_none;  // Python's None

static void *none(void) {
  static void (*add_reference)(void *);
  if (!add_reference) add_reference = dlsym(NULL, "Py_IncRef");
  add_reference(stand_in_none);
  return stand_in_none;
}

static void enter_context(void) {
  static _Thread_local CUcontext context;
  if (context) return;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
}

int stand_in_cupy_getDevice(void) { return 0; }

int stand_in_cupy_getDeviceCount(void) { return 1; }

void *stand_in_cupy_setDevice(int device) { return none(); }

int stand_in_cupy_streamIsCapturing(intptr_t stream) { return false; }

void *stand_in_cupy__ensure_context(void) {
  enter_context();
  return none();
}

int stand_in_cupy_deviceGetAttribute(int attribute, int device) {
  int value = 0;
  enter_context();
  cuDeviceGetAttribute(&value, attribute, device);
  return value;
}

intptr_t stand_in_cupy_malloc(size_t size) {
  CUdeviceptr address = 0;
  enter_context();
  cuMemAlloc(&address, size);
  return address;
}

void *stand_in_cupy_free(intptr_t address) {
  cuMemFree(address);
  return none();
}

// Memory and copies. Device memory is the host's, at an address that the host cannot follow.

#include <signal.h>
#include <sys/mman.h>

#include "driver.h"

enum { PAGE = 4096 };

void *on_host(CUdeviceptr address) { return (void *)(address & ~DEVICE_BIT); }

Memory *memory_at(CUdeviceptr address) {
  for (Object *object = objects; object; object = object->next) {
    Memory *memory = (Memory *)object;
    if (object->kind == MEMORY && address - memory->address < memory->size) return memory;
  }
  return NULL;
}

// A GPU without concurrent managed access takes all managed memory from the host while any kernel
// runs. A touch would be a segmentation fault there, and is a mistake here.
static bool managed_is_closed;
static struct sigaction other_handler;

static void protect(const Memory *memory) {
  mprotect(on_host(memory->address), memory->size, managed_is_closed ? 0 : PROT_READ | PROT_WRITE);
}

// After any other fault, the instruction runs again and meets the other handler.
static void on_fault(int signal, siginfo_t *fault, void *context) {
  if (memory_at((CUdeviceptr)fault->si_addr))
    mistake("the host touched managed memory while a kernel could be running");
  close_managed_memory(false);
}

void close_managed_memory(bool closed) {
  if (closed == managed_is_closed || (closed && stand_in_controls.concurrent_managed_access))
    return;
  managed_is_closed = closed;
  struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  sigaction(SIGSEGV, closed ? &ours : &other_handler, closed ? &other_handler : NULL);
  for (Object *object = objects; object; object = object->next)
    if (object->kind == MEMORY && ((Memory *)object)->place == MANAGED) protect((Memory *)object);
}

Memory *create_memory(size_t size, int place) {
  Memory *memory = create(MEMORY, sizeof *memory);
  void *bytes = place == MANAGED
                    ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                    : aligned_alloc(256, size + -size % 256);
  memset(bytes, 0xa5, size < PAGE ? size : PAGE);
  memory->address = (CUdeviceptr)bytes | (place == PINNED || place == MANAGED ? 0 : DEVICE_BIT);
  memory->size = size;
  memory->place = place;
  if (place == MANAGED) protect(memory);
  return memory;
}

void destroy_memory(Memory *memory) {
  if (memory->place == MANAGED)
    munmap(on_host(memory->address), memory->size);
  else if (memory->place != MAPPED)
    free(on_host(memory->address));
  destroy(memory);
}

size_t free_bytes(int gpu) {
  size_t used = contexts[gpu].retained ? CONTEXT_MEMORY : 0;
  for (Object *object = objects; object; object = object->next)
    if (object->kind == MEMORY && object->gpu == gpu) used += ((Memory *)object)->size;
  return used < TOTAL_MEMORY ? TOTAL_MEMORY - used : 0;
}

static CUresult allocate(CUdeviceptr *address, size_t size, int place) {
  REQUIRE(size, INVALID_VALUE);
  TRY(refuse_if_unsafe_in_capture());
  REQUIRE(size <= free_bytes(current()->gpu), OUT_OF_MEMORY);
  *address = create_memory(size, place)->address;
  return CUDA_SUCCESS;
}

// The driver may wait for the whole GPU here, or not. So this counts as a stall, and does not wait.
static CUresult release(CUdeviceptr address, bool pinned) {
  Memory *memory = memory_at(address);
  REQUIRE(memory && memory->address == address, INVALID_VALUE);
  REQUIRE(memory->place != VARIABLE && memory->place != MAPPED, INVALID_VALUE);
  REQUIRE((memory->place == PINNED) == pinned, INVALID_VALUE);
  TRY(refuse_if_unsafe_in_capture());
  if (memory->place != POOLED) may_stall(NULL);
  destroy_memory(memory);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  ENTER(NEEDS_CONTEXT);
  return allocate(address, size, DEVICE);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST, INVALID_VALUE);
  return allocate(address, size, MANAGED);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(flags < 8, INVALID_VALUE);
  return allocate((CUdeviceptr *)address, size, PINNED);
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER(NEEDS_CONTEXT);
  return release(address, false);
}

CUresult cuMemFreeHost(void *address) {
  ENTER(NEEDS_CONTEXT);
  return release((CUdeviceptr)address, true);
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
  ENTER(NEEDS_CONTEXT);
  *free = free_bytes(current()->gpu);
  *total = TOTAL_MEMORY;
  return CUDA_SUCCESS;
}

#define GIVE(name, Type, answer, otherwise)                 \
  case CU_POINTER_ATTRIBUTE_##name:                         \
    *(Type *)value = memory ? (Type)(answer) : (otherwise); \
    return CUDA_SUCCESS

// Memory from the pool or a mapping belongs to a GPU, but to no context.
static CUresult describe(void *value, CUpointer_attribute attribute, CUdeviceptr address,
                         const Memory *memory) {
  switch (attribute) {
    GIVE(CONTEXT, CUcontext, memory->place >= POOLED ? NULL : &contexts[memory->head.gpu], NULL);
    GIVE(MEMORY_TYPE, unsigned, memory->place == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE,
         0);
    GIVE(DEVICE_POINTER, CUdeviceptr, address, 0);
    GIVE(HOST_POINTER, CUdeviceptr, address & DEVICE_BIT ? 0 : address, 0);
    GIVE(BUFFER_ID, uint64_t, memory, 0);
    GIVE(IS_MANAGED, unsigned, memory->place == MANAGED, 0);
    GIVE(DEVICE_ORDINAL, int, memory->head.gpu, CU_DEVICE_INVALID);
    GIVE(RANGE_START_ADDR, CUdeviceptr, (memory->range ?: memory)->address, 0);
    GIVE(RANGE_SIZE, size_t, (memory->range ?: memory)->size, 0);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

// Of an address that the driver does not know, each attribute is a default and none an error.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
  ENTER(NEEDS_INIT);
  Memory *memory = memory_at(address);
  for (unsigned i = 0; i < count; i++) TRY(describe(values[i], attributes[i], address, memory));
  return CUDA_SUCCESS;
}

static bool fits(CUdeviceptr address, size_t size) {
  Memory *memory = memory_at(address);
  if (!memory) return address && !(address & DEVICE_BIT);  // pageable, and not the driver's to know
  size_t rest = memory->address + memory->size - address;
  return size <= rest || (memory->place == MAPPED && fits(address + rest, size - rest));
}

static bool is_hosts(const Memory *memory) { return !memory || memory->place == PINNED; }

void run_copy(const Work *work) {
  memmove(on_host(work->target), on_host(work->source), work->size);
}

static void run_fill(const Work *work) {
  char *bytes = on_host(work->target);
  size_t whole = work->size - work->size % 4;
  for (size_t at = 0; at < whole; at += 4) memcpy(bytes + at, &work->pattern, 4);
  memcpy(bytes + whole, &work->pattern, work->size - whole);
}

// A copy within the host's memory has happened on return. Another copy of pageable memory may
// have, so it counts as a stall, and stays queued.
CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t size, CUstream handle) {
  ENTER(NEEDS_CONTEXT);
  Stream *stream = stream_of(handle);
  REQUIRE(stream, INVALID_HANDLE);
  REQUIRE(fits(target, size) && fits(source, size), INVALID_VALUE);
  if (target - source < size || source - target < size) mistake("a copy overlapped itself");
  Memory *to = memory_at(target), *from = memory_at(source);
  bool at_once = is_hosts(to) && is_hosts(from) && !is_capturing(stream);
  if (!at_once && !(to && from)) may_stall(stream);
  TRY(submit(handle, (Work){run_copy, target, source, size, 0, {(Object *)to, (Object *)from}}));
  return at_once ? finish(stream) : CUDA_SUCCESS;
}

// The target must be aligned to the width of the values.
static CUresult fill(CUdeviceptr target, uint32_t pattern, size_t width, size_t count,
                     CUstream stream) {
  Memory *memory = memory_at(target);
  size_t size = count * width;
  REQUIRE(memory && target % width == 0 && size / width == count, INVALID_VALUE);
  REQUIRE(fits(target, size), INVALID_VALUE);
  return submit(stream, (Work){run_fill, target, 0, size, pattern, {(Object *)memory}});
}

CUresult cuMemsetD8Async(CUdeviceptr target, unsigned char value, size_t count, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(target, value * 0x01010101u, 1, count, stream);
}

CUresult cuMemsetD16Async(CUdeviceptr target, unsigned short value, size_t count, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(target, value * 0x00010001u, 2, count, stream);
}

CUresult cuMemsetD32Async(CUdeviceptr target, unsigned value, size_t count, CUstream stream) {
  ENTER(NEEDS_CONTEXT);
  return fill(target, value, 4, count, stream);
}

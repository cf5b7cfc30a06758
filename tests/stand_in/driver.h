// A stand-in for libcuda.so.1 with two GPUs. It keeps the driver's books and refuses what the
// driver refuses, but runs no machine code. One lock guards all of it.
//
// Where cuda.h leaves the driver a choice, the stand-in makes the least convenient one. What the
// driver would let pass with undefined results is recorded as a mistake.

#include <cuda.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { GPUS = 2, MULTIPROCESSORS = 4, SHARED_BY_DEFAULT = 48 << 10, MOST_PARAMETERS = 4096 };
#define TOTAL_MEMORY (256ul << 20)
#define CONTEXT_MEMORY (4ul << 20)
#define DEVICE_BIT (1ull << 52)

typedef enum {
  MEMORY, MODULE, FUNCTION, STREAM, EVENT, GRAPH, GRAPH_EXEC, RANGE, BACKING,
  ARRAY, TEXTURE, SURFACE
} Kind;

// The head of whatever a handle points to. Handles are never reused, so a stale one is noticed.
typedef struct Object {
  Kind kind;
  int gpu;
  bool live;
  struct Object *next;
} Object;

typedef struct Memory {
  Object head;
  CUdeviceptr address;
  size_t size;
  enum { DEVICE, PINNED, MANAGED, VARIABLE, POOLED, MAPPED } place;
  bool unusable;         // its stream has not reached the allocation, or no access has been granted
  struct Memory *range;  // the reservation that it is mapped into
} Memory;

typedef struct {
  Object head;
  char *image;
  int arch;
  Memory **variables;  // by symbol index
} Module;

typedef struct {
  Object head;
  Module *module;
  const char *name;
  int count, registers, barriers, static_shared, dynamic_shared, local_bytes, constant_bytes;
  int declared_threads, needs_cluster, large_clusters, carveout;
  unsigned block[3], cluster[3];  // that it requires, or zeros
  struct {
    uint16_t offset, size;
  } parameters[MOST_PARAMETERS];
} Function;

typedef struct {
  Object head;
  bool blocking, legacy;
  struct Graph *capture;
} Stream;

typedef struct {
  Object head;
  bool timed;
  uint64_t ticket;
  Stream *stream;
  struct Graph *capture;
} Event;

typedef struct {
  Object head;
  uint64_t handle;
  Memory *memory;
} TexelObject;  // a texture or a surface

// One piece of queued work. Recording an event, or waiting for one, is work that has no `run`.
typedef struct Work {
  void (*run)(const struct Work *);
  CUdeviceptr target, source;
  size_t size;
  uint32_t pattern;  // of a fill, repeated to four bytes
  Object *uses[32];  // which must still exist when the work runs
  bool kernel;
  // The rest is the queue's.
  Stream *stream;
  uint64_t ticket, awaits;
  bool awaits_legacy, due;
} Work;

typedef struct {
  Work *items;
  size_t count;
} Works;

struct CUctx_st {
  int gpu, retained;
  CUresult sticky;
};

// Set by the tests, through `controls.py`.
typedef struct {
  int idle;    // launches return at once, unchecked
  int paused;  // work runs only when something waits for it
  int version, gpus, capabilities[GPUS], concurrent_managed_access;
  CUresult crash;  // of the next kernel that runs
  CUresult failure;
  int failure_countdown;  // the call that brings this to 0 fails
  char failing_call[64];  // only calls whose name starts so count
  char mistake[128];
} Controls;

// What costs time on a GPU and none here. See `controls.costs`.
typedef struct {
  uint64_t legacy_commands, needless_orderings, stalls;
} Costs;

extern Controls stand_in_controls;
extern Costs *stand_in_costs;
extern struct CUctx_st contexts[GPUS];
extern Object *objects;
extern Works queue;
extern __thread bool null_is_per_thread;

typedef enum { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT } Needs;
CUresult enter(const char *call, Needs needs);
void leave(CUresult *);
void *create(Kind kind, size_t size);
void *find(Kind kind, const void *handle);
void destroy(void *object);
void mistake(const char *what);

char *read_file(const char *path);

CUcontext current(void);
int attribute_of(int gpu, CUdevice_attribute attribute);

Memory *memory_at(CUdeviceptr address);
Memory *create_memory(size_t size, int place);
void destroy_memory(Memory *memory);
void *on_host(CUdeviceptr address);
size_t free_bytes(int gpu);
void close_managed_memory(bool closed);
void run_copy(const Work *work);
TexelObject *texel_object(uint64_t handle);

void append(Works *works, Work work);
bool ordered(const Stream *a, const Stream *b);
Works take_due(Works *works);
void enqueue(Work work);
CUresult run_due(void);
bool holds_up(const Work *work, const Stream *stream);
void may_stall(const Stream *stream);

Stream *stream_of(CUstream handle);
CUresult submit(CUstream stream, Work work);
CUresult finish(Stream *stream);
CUresult finish_all(void);
CUresult refuse_if_unsafe_in_capture(void);
bool is_capturing(const Stream *stream);
CUresult queue_kernel(const Function *function, const CUlaunchConfig *config, void **values);

#define TRY(call) \
  for (CUresult status_ = (call); status_;) return status_
#define REQUIRE(condition, error) \
  if (!(condition)) return CUDA_ERROR_##error
#define ENTER(needs)                                                          \
  __attribute__((cleanup(leave))) CUresult entered_ = enter(__func__, needs); \
  TRY(entered_)
#define COUNT(array) (sizeof(array) / sizeof *(array))

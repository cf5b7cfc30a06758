// A function's limits, and launches. Occupancy comes from NVIDIA's own calculator. Like the driver,
// a launch gathers its parameters by the offsets and sizes in the cubin, so the bytes that tests
// read back are the ones a kernel would get.

#include <cuda_occupancy.h>
#include <stdio.h>

#include "driver.h"

enum { MOST_PARAMETER_BYTES = 32764, PORTABLE_CLUSTER = 8, LARGEST_CLUSTER = 16 };

struct {
  uint64_t count, sum;  // over all launches; `sum` adds a hash of each one's parameter bytes
  uint64_t stream;
  unsigned grid[3], block[3], shared_bytes, gpu, cooperative, size;
  char name[256];
  unsigned char parameters[MOST_PARAMETER_BYTES];
} stand_in_launches;

uint64_t stand_in_kernels_run;

#define LIMIT(name) attribute_of(function->head.gpu, CU_DEVICE_ATTRIBUTE_##name)

static cudaOccDeviceProp gpu_of(const Function *function) {
  return (cudaOccDeviceProp){
      .computeMajor = LIMIT(COMPUTE_CAPABILITY_MAJOR),
      .computeMinor = LIMIT(COMPUTE_CAPABILITY_MINOR),
      .maxThreadsPerBlock = LIMIT(MAX_THREADS_PER_BLOCK),
      .maxThreadsPerMultiprocessor = LIMIT(MAX_THREADS_PER_MULTIPROCESSOR),
      .regsPerBlock = LIMIT(MAX_REGISTERS_PER_BLOCK),
      .regsPerMultiprocessor = LIMIT(MAX_REGISTERS_PER_MULTIPROCESSOR),
      .warpSize = LIMIT(WARP_SIZE),
      .sharedMemPerBlock = LIMIT(MAX_SHARED_MEMORY_PER_BLOCK),
      .sharedMemPerMultiprocessor = LIMIT(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .numSms = LIMIT(MULTIPROCESSOR_COUNT),
      .sharedMemPerBlockOptin = LIMIT(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .reservedSharedMemPerBlock = LIMIT(RESERVED_SHARED_MEMORY_PER_BLOCK),
  };
}

static cudaOccFuncAttributes needs_of(const Function *function) {
  return (cudaOccFuncAttributes){
      .maxThreadsPerBlock = function->declared_threads,
      .numRegs = function->registers,
      .sharedSizeBytes = function->static_shared,
      .shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN,
      .maxDynamicSharedSizeBytes = function->dynamic_shared,
      .numBlockBarriers = function->barriers,
  };
}

static int resident_blocks(const Function *function, int threads, size_t shared_bytes) {
  cudaOccDeviceProp gpu = gpu_of(function);
  cudaOccFuncAttributes needs = needs_of(function);
  cudaOccDeviceState state = {.carveoutConfig = function->carveout};
  cudaOccResult result;
  if (threads > function->declared_threads ||
      cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &needs, &state, threads, shared_bytes))
    return 0;
  return result.activeBlocksPerMultiprocessor;
}

static int max_threads(const Function *function) {
  int threads = function->declared_threads;
  while (threads > 0 && !resident_blocks(function, threads, 0)) threads = (threads - 1) / 32 * 32;
  return threads;
}

#define GIVE(name, answer)       \
  case CU_FUNC_ATTRIBUTE_##name: \
    *value = answer;             \
    return CUDA_SUCCESS

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle) {
  ENTER(NEEDS_CONTEXT);
  Function *function = find(FUNCTION, handle);
  REQUIRE(function, INVALID_HANDLE);
  switch (attribute) {
    GIVE(MAX_THREADS_PER_BLOCK, max_threads(function));
    GIVE(SHARED_SIZE_BYTES, function->static_shared);
    GIVE(CONST_SIZE_BYTES, function->constant_bytes);
    GIVE(LOCAL_SIZE_BYTES, function->local_bytes);
    GIVE(NUM_REGS, function->registers);
    GIVE(PTX_VERSION, function->module->arch);
    GIVE(BINARY_VERSION, function->module->arch);
    GIVE(CACHE_MODE_CA, 0);
    GIVE(MAX_DYNAMIC_SHARED_SIZE_BYTES, function->dynamic_shared);
    GIVE(PREFERRED_SHARED_MEMORY_CARVEOUT, function->carveout);
    GIVE(CLUSTER_SIZE_MUST_BE_SET, function->needs_cluster);
    GIVE(REQUIRED_CLUSTER_WIDTH, function->cluster[0]);
    GIVE(REQUIRED_CLUSTER_HEIGHT, function->cluster[1]);
    GIVE(REQUIRED_CLUSTER_DEPTH, function->cluster[2]);
    GIVE(NON_PORTABLE_CLUSTER_SIZE_ALLOWED, function->large_clusters);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  ENTER(NEEDS_CONTEXT);
  Function *function = find(FUNCTION, handle);
  REQUIRE(function, INVALID_HANDLE);
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    int most = LIMIT(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - function->static_shared;
    REQUIRE(value >= 0 && value <= most, INVALID_VALUE);
    function->dynamic_shared = value;
  } else if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    REQUIRE(value >= -1 && value <= 100, INVALID_VALUE);
    function->carveout = value;
  } else {
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, INVALID_VALUE);
    function->large_clusters = value;
  }
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction handle, int threads,
                                                     size_t shared_bytes) {
  ENTER(NEEDS_CONTEXT);
  REQUIRE(find(FUNCTION, handle) && threads > 0, INVALID_VALUE);
  *blocks = resident_blocks((Function *)handle, threads, shared_bytes);
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads, CUfunction handle,
                                          CUoccupancyB2DSize callback, size_t shared_bytes,
                                          int limit) {
  ENTER(NEEDS_CONTEXT);
  Function *function = find(FUNCTION, handle);
  REQUIRE(function && limit >= 0, INVALID_VALUE);
  cudaOccDeviceProp gpu = gpu_of(function);
  cudaOccFuncAttributes needs = needs_of(function);
  cudaOccDeviceState state = {.carveoutConfig = function->carveout};
  if (limit && limit < needs.maxThreadsPerBlock) needs.maxThreadsPerBlock = limit;
  REQUIRE(!cudaOccMaxPotentialOccupancyBlockSize(blocks, threads, &gpu, &needs, &state, callback,
                                                 shared_bytes),
          INVALID_VALUE);
  return CUDA_SUCCESS;
}

static const CUlaunchAttributeValue *option(const CUlaunchConfig *config, CUlaunchAttributeID id) {
  for (unsigned i = 0; i < config->numAttrs; i++)
    if (config->attrs[i].id == id) return &config->attrs[i].value;
  return NULL;
}

static bool is_cooperative(const CUlaunchConfig *config) {
  const CUlaunchAttributeValue *given = option(config, CU_LAUNCH_ATTRIBUTE_COOPERATIVE);
  return given && given->cooperative;
}

static CUresult check_cluster(const Function *function, const CUlaunchConfig *config) {
  const CUlaunchAttributeValue *given = option(config, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  const unsigned *cluster = given ? &given->clusterDim.x : function->cluster;
  if (!given && !*cluster && !function->needs_cluster) return CUDA_SUCCESS;
  REQUIRE(LIMIT(CLUSTER_LAUNCH), INVALID_CLUSTER_SIZE);
  for (int axis = 0; axis < 3; axis++) {
    unsigned required = function->cluster[axis];
    REQUIRE(cluster[axis] && !((&config->gridDimX)[axis] % cluster[axis]), INVALID_CLUSTER_SIZE);
    REQUIRE(!required || required == cluster[axis], INVALID_CLUSTER_SIZE);
  }
  unsigned most = function->large_clusters ? LARGEST_CLUSTER : PORTABLE_CLUSTER;
  REQUIRE(cluster[0] * cluster[1] * cluster[2] <= most, INVALID_CLUSTER_SIZE);
  return CUDA_SUCCESS;
}

static CUresult check_shape(const Function *function, const CUlaunchConfig *config) {
  const unsigned *grid = &config->gridDimX, *block = &config->blockDimX;
  for (int axis = 0; axis < 3; axis++) {
    REQUIRE(grid[axis] - 1 < LIMIT(MAX_GRID_DIM_X + axis), INVALID_VALUE);
    REQUIRE(block[axis] - 1 < LIMIT(MAX_BLOCK_DIM_X + axis), INVALID_VALUE);
    REQUIRE(!function->block[axis] || function->block[axis] == block[axis], INVALID_VALUE);
  }
  int threads = block[0] * block[1] * block[2];
  REQUIRE(threads <= function->declared_threads, INVALID_VALUE);
  REQUIRE(config->sharedMemBytes <= function->dynamic_shared, INVALID_VALUE);
  int room = MULTIPROCESSORS * resident_blocks(function, threads, config->sharedMemBytes);
  REQUIRE(room, LAUNCH_OUT_OF_RESOURCES);
  REQUIRE(!is_cooperative(config) || 1.0 * grid[0] * grid[1] * grid[2] <= room,
          COOPERATIVE_LAUNCH_TOO_LARGE);
  return check_cluster(function, config);
}

static void run_kernel(const Work *work) {
  stand_in_kernels_run++;
  if (stand_in_controls.crash) contexts[work->uses[0]->gpu].sticky = stand_in_controls.crash;
  stand_in_controls.crash = CUDA_SUCCESS;
}

static void remember(const Function *function, const CUlaunchConfig *config, void **values) {
  __auto_type last = &stand_in_launches;
  memset(last->parameters, 0, last->size);
  last->size = 0;
  for (int i = 0; i < function->count; i++) {
    __auto_type place = function->parameters[i];
    memcpy(last->parameters + place.offset, values[i], place.size);
    last->size = place.offset + place.size;
  }
  uint64_t hash = 0;  // the bytes as one little-endian number, modulo a prime
  for (int i = last->size; i--;) hash = (hash << 8 | last->parameters[i]) % 4294967291u;
  last->count++;
  last->sum += hash;
  bool per_thread = !config->hStream && null_is_per_thread;
  last->stream = (uint64_t)(per_thread ? CU_STREAM_PER_THREAD : config->hStream);
  last->shared_bytes = config->sharedMemBytes;
  last->gpu = function->head.gpu;
  last->cooperative = is_cooperative(config);
  memcpy(last->grid, &config->gridDimX, sizeof last->grid);
  memcpy(last->block, &config->blockDimX, sizeof last->block);
  snprintf(last->name, sizeof last->name, "%s", function->name);
}

CUresult queue_kernel(const Function *function, const CUlaunchConfig *config, void **values) {
  Work work = {run_kernel, .uses = {&function->module->head}, .kernel = true};
  for (size_t i = 0, used = 1; i < function->count && used < COUNT(work.uses); i++) {
    CUdeviceptr address = 0;
    if (function->parameters[i].size == sizeof address) memcpy(&address, values[i], sizeof address);
    Object *object = (Object *)memory_at(address) ?: (Object *)texel_object(address);
    if (object) work.uses[used++] = object;
  }
  TRY(submit(config->hStream, work));
  remember(function, config, values);
  return CUDA_SUCCESS;
}

static CUresult launch(const CUlaunchConfig *config, CUfunction handle, void **values,
                       void **extra) {
  Function *function = find(FUNCTION, handle);
  REQUIRE(function && function->head.gpu == current()->gpu, INVALID_HANDLE);
  REQUIRE(!extra, NOT_SUPPORTED);
  REQUIRE(values || !function->count, INVALID_VALUE);
  TRY(check_shape(function, config));
  return queue_kernel(function, config, values);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared_bytes, CUstream stream,
                        void **values, void **extra) {
  if (stand_in_controls.idle) return CUDA_SUCCESS;
  ENTER(NEEDS_CONTEXT);
  CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared_bytes, stream};
  return launch(&config, function, values, extra);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **values,
                          void **extra) {
  if (stand_in_controls.idle) return CUDA_SUCCESS;
  ENTER(NEEDS_CONTEXT);
  return launch(config, function, values, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz,
                                   unsigned bx, unsigned by, unsigned bz, unsigned shared_bytes,
                                   CUstream stream, void **values) {
  ENTER(NEEDS_CONTEXT);
  CUlaunchAttribute together = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared_bytes, stream, &together, 1};
  return launch(&config, function, values, NULL);
}

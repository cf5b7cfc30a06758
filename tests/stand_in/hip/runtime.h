// A stand-in for libamdhip64.so, with a gfx942 and a gfx1100. It runs no machine code.
//
// HIP's streams, events and memory follow CUDA's, and so do the numbers of its statuses, so the
// stand-in driver keeps the books. These files add where HIP differs, by its documentation and by
// ROCm 6's own source. What would crash that runtime is recorded as a mistake.

#include "../driver.h"

enum {
  CUDA_ERROR_INVALID_CONFIGURATION = 9,
  CUDA_ERROR_INVALID_MEMCPY_DIRECTION = 21,
};
enum { MOST_THREADS = 1024, SHARED_BYTES = 64 << 10, THREADS_PER_UNIT = 2048 };

typedef struct {
  int version, refuses_unknown_addresses;
  unsigned host_flags;
} HipControls;

extern HipControls stand_in_hip_controls;
extern const char *const ARCHITECTURES[GPUS];

CUresult start(void);
CUresult noted(CUresult status);
CUresult check_stream(CUstream stream);

// A failure stays the thread's last error until that is read.
#undef TRY
#define TRY(call) \
  for (CUresult status_ = (call); status_;) return noted(status_)
#undef REQUIRE
#define REQUIRE(condition, error) \
  if (!(condition)) return noted(CUDA_ERROR_##error)
#define HIP_ENTER \
  TRY(start());   \
  ENTER(NEEDS_CONTEXT)

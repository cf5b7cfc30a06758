// Code objects and launches. Like the runtime, a launch gathers its arguments by the offsets and
// sizes in the code object's own metadata, so tests read the bytes that a kernel would get.

#include <elf.h>

#include "runtime.h"

enum { METADATA_NOTE = 32, NEWEST_ABI = 3 };  // ROCm 6.0 loads up to code object version 5

typedef const unsigned char *Packed;  // a value in MessagePack

typedef struct {
  Module module;  // its `image` is a copy
  const char *given;
  size_t size;
  Packed kernels;
} CodeObject;

typedef struct {
  Function function;
  bool is_address[MOST_PARAMETERS];
} Kernel;

typedef struct {
  enum { NUMBER, TEXT, LIST, MAP } type;
  uint64_t number;  // or else the length
  Packed rest;
} Head;

static Head head(Packed at) {
  int tag = *at++;
  if (tag < 0x80) return (Head){NUMBER, tag, at};
  if (tag < 0xa0) return (Head){tag < 0x90 ? MAP : LIST, tag & 15, at};
  if (tag < 0xc0) return (Head){TEXT, tag & 31, at};
  if (tag < 0xc4) return (Head){NUMBER, tag == 0xc3, at};
  Head found = {tag < 0xd9 ? NUMBER : tag < 0xdc ? TEXT : tag < 0xde ? LIST : MAP};
  int width = tag < 0xd9 ? 1 << tag % 4 : tag < 0xdc ? 1 << (tag - 0xd9) : 2 << tag % 2;
  while (width--) found.number = found.number << 8 | *at++;
  found.rest = at;
  return found;
}

static Packed after(Packed at) {
  Head h = head(at);
  at = h.rest + (h.type == TEXT ? h.number : 0);
  for (uint64_t n = h.type == MAP ? 2 * h.number : h.type == LIST ? h.number : 0; n--;)
    at = after(at);
  return at;
}

#define EACH(item, list)                                                     \
  for (Packed list_ = (list), item = list_ ? head(list_).rest : NULL,        \
              end_ = list_ ? after(list_) : NULL;                            \
       item != end_; item = after(item))

static bool begins(Packed at, const char *text) {
  return head(at).number >= strlen(text) && !memcmp(head(at).rest, text, strlen(text));
}

static bool is(Packed at, const char *text) {
  return head(at).number == strlen(text) && begins(at, text);
}

static Packed member(Packed map, const char *key) {
  for (Packed at = head(map).rest, end = after(map); at != end; at = after(after(at)))
    if (is(at, key)) return after(at);
  return NULL;
}

static uint64_t number(Packed map, const char *key) { return head(member(map, key)).number; }

static Elf64_Shdr *section(const char *image, unsigned type) {
  Elf64_Ehdr *header = (Elf64_Ehdr *)image;
  Elf64_Shdr *first = (Elf64_Shdr *)(image + header->e_shoff);
  for (Elf64_Shdr *each = first; each < first + header->e_shnum; each++)
    if (each->sh_type == type) return each;
  return NULL;
}

static Elf64_Shdr *numbered(const char *image, unsigned index) {
  return section(image, SHT_NULL) + index;
}

static Packed metadata(const char *image) {
  Elf64_Shdr *notes = section(image, SHT_NOTE);
  for (size_t at = 0; notes && at < notes->sh_size;) {
    Elf64_Nhdr *note = (Elf64_Nhdr *)(image + notes->sh_offset + at);
    size_t start = sizeof *note + (note->n_namesz + 3) / 4 * 4;
    if (note->n_type == METADATA_NOTE) return (Packed)note + start;
    at += start + (note->n_descsz + 3) / 4 * 4;
  }
  return NULL;
}

// The processor must be the GPU's, and each mode that the code names must be one that it is in.
static bool suits(Packed target) {
  char *name = strndup((char *)head(target).rest, head(target).number), *rest = strstr(name, "gfx");
  const char *gpu = ARCHITECTURES[current()->gpu], *part = strsep(&rest, ":");
  bool fits = strlen(part) == strcspn(gpu, ":") && !strncmp(part, gpu, strlen(part));
  while (fits && (part = strsep(&rest, ":"))) fits = strstr(gpu, part);
  free(name);
  return fits;
}

static size_t symbol_count(const char *image) {
  return section(image, SHT_DYNSYM)->sh_size / sizeof(Elf64_Sym);
}

static Elf64_Sym *symbols(const char *image) {
  return (Elf64_Sym *)(image + section(image, SHT_DYNSYM)->sh_offset);
}

// The loader knows only the dynamic symbols. 0 means that there is none of this name.
static size_t symbol_named(const char *image, const char *name, size_t length) {
  const char *names = image + numbered(image, section(image, SHT_DYNSYM)->sh_link)->sh_offset;
  for (size_t i = 1; i < symbol_count(image); i++) {
    const char *its = names + symbols(image)[i].st_name;
    if (strlen(its) == length && !memcmp(its, name, length)) return i;
  }
  return 0;
}

CUresult hipModuleLoadData(CodeObject **handle, const char *image) {
  HIP_ENTER;
  Elf64_Ehdr *header = (Elf64_Ehdr *)image;
  REQUIRE(image && !memcmp(image, ELFMAG, SELFMAG), INVALID_IMAGE);
  REQUIRE(header->e_machine == EM_AMDGPU && header->e_type == ET_DYN, NO_BINARY_FOR_GPU);
  REQUIRE(header->e_ident[EI_ABIVERSION] <= NEWEST_ABI, NO_BINARY_FOR_GPU);
  REQUIRE(metadata(image) && suits(member(metadata(image), "amdhsa.target")), NO_BINARY_FOR_GPU);
  for (size_t i = 1; i < symbol_count(image); i++)
    REQUIRE(symbols(image)[i].st_shndx != SHN_UNDEF, NO_BINARY_FOR_GPU);
  TRY(refuse_if_unsafe_in_capture());
  may_stall(NULL);
  CodeObject *code = *handle = create(MODULE, sizeof *code);
  code->given = image;
  code->size = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
  for (int i = 0; i < header->e_shnum; i++) {
    Elf64_Shdr *each = numbered(image, i);
    if (each->sh_type != SHT_NOBITS && each->sh_offset + each->sh_size > code->size)
      code->size = each->sh_offset + each->sh_size;
  }
  code->module.image = memcpy(malloc(code->size), image, code->size);
  code->module.variables = calloc(symbol_count(image), sizeof(Memory *));
  code->kernels = member(metadata(code->module.image), "amdhsa.kernels");
  return CUDA_SUCCESS;
}

static CUresult check_module(CodeObject *code) {
  REQUIRE(find(MODULE, code), INVALID_HANDLE);
  if (code->module.head.gpu != current()->gpu) mistake("a module was used on another GPU");
  if (memcmp(code->given, code->module.image, code->size))
    mistake("a module's image was released, although the runtime makes no copy");
  return CUDA_SUCCESS;
}

CUresult hipModuleUnload(CodeObject *code) {
  HIP_ENTER;
  TRY(check_module(code));
  for (size_t i = 0; i < symbol_count(code->module.image); i++)
    if (code->module.variables[i]) destroy_memory(code->module.variables[i]);
  for (Object *object = objects; object; object = object->next)
    if (object->kind == FUNCTION && ((Function *)object)->module == &code->module) destroy(object);
  destroy(code);
  return CUDA_SUCCESS;
}

CUresult hipModuleGetGlobal(CUdeviceptr *address, size_t *size, CodeObject *code, char *name) {
  HIP_ENTER;
  TRY(check_module(code));
  const char *image = code->module.image;
  size_t index = symbol_named(image, name, strlen(name));
  Elf64_Sym *symbol = &symbols(image)[index];
  REQUIRE(index && ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT, NOT_FOUND);
  Memory **variable = &code->module.variables[index];
  if (!*variable && symbol->st_size) {
    Elf64_Shdr *home = numbered(image, symbol->st_shndx);
    void *bytes = on_host((*variable = create_memory(symbol->st_size, VARIABLE))->address);
    memset(bytes, 0, symbol->st_size);
    if (home->sh_type != SHT_NOBITS)
      memcpy(bytes, image + home->sh_offset + symbol->st_value - home->sh_addr, symbol->st_size);
  }
  *address = *variable ? (*variable)->address : 0, *size = symbol->st_size;
  return CUDA_SUCCESS;
}

static Kernel *kernel_of(CodeObject *code, Packed described, const char *name) {
  Kernel *kernel = create(FUNCTION, sizeof *kernel);
  Function *function = &kernel->function;
  function->module = &code->module, function->name = strdup(name);
  function->declared_threads = number(described, ".max_flat_workgroup_size");
  function->static_shared = number(described, ".group_segment_fixed_size");
  int axis = 0;
  EACH(extent, member(described, ".reqd_workgroup_size"))
    function->block[axis++] = head(extent).number;
  EACH(argument, member(described, ".args")) {
    if (begins(member(argument, ".value_kind"), "hidden_")) continue;  // the runtime's to fill
    kernel->is_address[function->count] = is(member(argument, ".value_kind"), "global_buffer");
    function->parameters[function->count].offset = number(argument, ".offset");
    function->parameters[function->count++].size = number(argument, ".size");
  }
  return kernel;
}

CUresult hipModuleGetFunction(Kernel **handle, CodeObject *code, const char *name) {
  HIP_ENTER;
  TRY(check_module(code));
  EACH(described, code->kernels) {
    if (!is(member(described, ".name"), name)) continue;
    Head descriptor = head(member(described, ".symbol"));
    const char *image = code->module.image;
    REQUIRE(symbol_named(image, (char *)descriptor.rest, descriptor.number), NOT_FOUND);
    *handle = kernel_of(code, described, name);
    return CUDA_SUCCESS;
  }
  return noted(CUDA_ERROR_NOT_FOUND);
}

static CUresult check_function(Function *function) {
  REQUIRE(find(FUNCTION, function), INVALID_HANDLE);
  if (function->head.gpu != current()->gpu) mistake("a kernel was used on another GPU");
  return CUDA_SUCCESS;
}

CUresult hipFuncGetAttribute(int *value, CUfunction_attribute attribute, Function *function) {
  HIP_ENTER;
  TRY(check_function(function));
  REQUIRE(attribute <= CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, INVALID_VALUE);  // all that it models
  *value = attribute ? function->static_shared : function->declared_threads;
  return CUDA_SUCCESS;
}

static int in_wavefronts(int threads) { return threads + (-threads & (current()->gpu ? 31 : 63)); }

static int room(const Function *function, int threads, size_t shared_bytes) {
  int blocks = THREADS_PER_UNIT / in_wavefronts(threads);
  size_t shared = function->static_shared + shared_bytes;
  return MULTIPROCESSORS * (shared * blocks > SHARED_BYTES ? SHARED_BYTES / shared : blocks);
}

CUresult hipModuleOccupancyMaxPotentialBlockSize(int *grid, int *block, Function *function,
                                                 size_t shared_bytes, int limit) {
  HIP_ENTER;
  TRY(check_function(function));
  *block = in_wavefronts(limit > 0 && limit < MOST_THREADS ? limit : MOST_THREADS);
  *grid = room(function, *block, shared_bytes);
  return CUDA_SUCCESS;
}

static CUresult launch(Kernel *kernel, const CUlaunchConfig *config, void **values) {
  Function *function = &kernel->function;
  TRY(check_stream(config->hStream));
  TRY(check_function(function));
  const unsigned *grid = &config->gridDimX, *block = &config->blockDimX;
  for (int axis = 0; axis < 3; axis++) {
    REQUIRE(grid[axis] - 1 < (axis ? UINT16_MAX : INT32_MAX), INVALID_CONFIGURATION);
    REQUIRE(block[axis] - 1 < MOST_THREADS, INVALID_CONFIGURATION);
    REQUIRE(1ull * grid[axis] * block[axis] <= UINT32_MAX, INVALID_CONFIGURATION);
    if (function->block[axis] && function->block[axis] != block[axis])
      mistake("a block was not of the shape that the kernel requires");
  }
  int threads = block[0] * block[1] * block[2];
  REQUIRE(threads <= MOST_THREADS && config->sharedMemBytes <= SHARED_BYTES, INVALID_VALUE);
  REQUIRE(threads <= function->declared_threads, LAUNCH_FAILED);
  if (function->static_shared + config->sharedMemBytes > SHARED_BYTES)
    mistake("a block had more shared memory than there is");
  double blocks = 1.0 * grid[0] * grid[1] * grid[2];
  REQUIRE(!config->numAttrs || blocks <= room(function, threads, config->sharedMemBytes),
          COOPERATIVE_LAUNCH_TOO_LARGE);
  REQUIRE(values || !function->count, INVALID_VALUE);
  for (int i = 0; i < function->count; i++) {
    CUdeviceptr address = kernel->is_address[i] ? *(CUdeviceptr *)values[i] : 0;
    Memory *memory = memory_at(address) ?: memory_at(address - 1);  // an empty slice at the end
    if (address && !memory) mistake("a kernel was given an address where the GPU has no memory");
    if (memory && memory->place == DEVICE && memory->head.gpu != function->head.gpu)
      mistake("a kernel was given another GPU's memory");
  }
  return noted(queue_kernel(function, config, values));
}

CUresult hipModuleLaunchKernel(Kernel *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                               unsigned by, unsigned bz, unsigned shared_bytes, CUstream stream,
                               void **values, void **extra) {
  HIP_ENTER;
  REQUIRE(!(values && extra), INVALID_VALUE);
  REQUIRE(!extra, NOT_SUPPORTED);
  return launch(kernel, &(CUlaunchConfig){gx, gy, gz, bx, by, bz, shared_bytes, stream}, values);
}

CUresult hipModuleLaunchCooperativeKernel(Kernel *kernel, unsigned gx, unsigned gy, unsigned gz,
                                          unsigned bx, unsigned by, unsigned bz,
                                          unsigned shared_bytes, CUstream stream, void **values) {
  HIP_ENTER;
  TRY(check_stream(stream));
  if (is_capturing(stream_of(stream))) mistake("a cooperative launch ran outside the capture");
  CUlaunchAttribute together = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE, .value.cooperative = 1};
  CUlaunchConfig config = {gx, gy, gz, bx, by, bz, shared_bytes, stream, &together, 1};
  return launch(kernel, &config, values);
}

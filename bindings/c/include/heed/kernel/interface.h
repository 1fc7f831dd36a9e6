/* The C interface of every library that heed_add_kernel makes.
 *
 * Within a major version nothing here changes. A minor version may add kinds, flags, statuses and
 * optional parameters, and members at the end of heed_parameter and heed_kernel, which only a
 * library allocates. */
#ifndef HEED_KERNEL_INTERFACE_H
#define HEED_KERNEL_INTERFACE_H
/* NOLINTBEGIN(modernize-*): this is C */

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HEED_INTERFACE_MAJOR 1
#define HEED_INTERFACE_MINOR 3

typedef int32_t heed_status;
enum {
  HEED_OK = 0,
  HEED_REFUSED = 1, /* an argument is wrong, and nothing was written */
  HEED_FAILED = 2   /* anything else, such as a lack of memory */
};

/* The kinds of value. An argument of kind HEED_NONE counts as not given. */
enum { HEED_NONE = 0, HEED_TENSOR = 1, HEED_INTEGER = 2, HEED_REAL = 4 };

typedef struct heed_value {
  uint32_t kind;
  union {
    const DLTensor* tensor;
    int64_t integer;
    double real;
  } as;
} heed_value;

typedef struct heed_argument {
  const char* name;
  heed_value value;
} heed_argument;

/* The flags of a parameter. Only `backward` takes a gradient. */
enum { HEED_OPTIONAL = 1, HEED_WRITTEN = 2, HEED_TYPE_OF_Q = 4, HEED_GRADIENT = 8 };

typedef struct heed_parameter {
  const char* name;
  uint32_t kinds; /* the sum of those that it takes */
  uint32_t flags;
  int32_t rank; /* of a tensor */
  size_t type_count;
  const DLDataType* types;  /* those that a tensor may have; or the one that a number must fit */
  heed_value default_value; /* of kind HEED_NONE, unless it is a fixed number */
} heed_parameter;

/* Where a call takes its workspace, such as PyTorch's caching allocator. A call may ask for several
 * blocks or for none, and frees nothing. The caller frees them once the call has returned, whatever
 * its status. On a GPU that must be in stream order: a block stays in use until the work that the
 * call enqueued has ended, and in a captured graph at every replay. */
typedef struct heed_allocator {
  /* Returns `bytes` bytes, at any alignment, on the device of the tensors; or null, upon which the
   * call gives HEED_FAILED. It must not call the library. It runs on the caller's thread, unless
   * that is in an OpenMP region. */
  void* (*allocate)(void* context, size_t bytes);
  void* context;
} heed_allocator;

/* It lasts as long as the process, and reading it does not start Kokkos. */
typedef struct heed_kernel {
  uint32_t major_version;
  uint32_t minor_version;
  const char* name;
  const char* back_end; /* Kokkos's name for it */
  int32_t device_type;  /* the DLDeviceType of its tensors */
  size_t head_dim_count;
  const int32_t* head_dims; /* with none, it takes any */
  size_t parameter_count;
  const heed_parameter* const* parameters;

  /* Takes arguments in any order, and may be called from any thread. On a GPU it enqueues the work
   * on `stream`, a cudaStream_t or hipStream_t; on a CPU `stream` is null, and the work is done
   * when it returns. Unless it succeeds it says why in `message`, which may be null. */
  heed_status (*run)(const heed_argument* arguments, size_t count, void* stream, char* message,
                     size_t message_size);

  /* Null unless the library was made with BACKWARD. It takes the arguments of a call of `run`, with
   * `out` and `lse` as that left them, and `d_out`. It overwrites each other gradient that is
   * given. */
  heed_status (*backward)(const heed_argument* arguments, size_t count, void* stream, char* message,
                          size_t message_size);

  /* The rest are there from minor version 1. */

  /* As `run` and `backward`, with the whole workspace from `allocator`. If that is null they use,
   * as those do, a workspace that the library keeps for the stream.
   *
   * Once the library has had one call, any stream may be captured into a graph, also one that the
   * library has not seen. With an allocator, such a call takes no other memory and never waits. */
  heed_status (*run_with)(const heed_argument* arguments, size_t count, void* stream,
                          const heed_allocator* allocator, char* message, size_t message_size);
  heed_status (*backward_with)(const heed_argument* arguments, size_t count, void* stream,
                               const heed_allocator* allocator, char* message, size_t message_size);

  /* A call on a GPU cannot read its tensors, so a bad value in one, such as a length or a page
   * number out of range, is found later by the device. The library's next call after that, on any
   * stream, gives HEED_REFUSED with the cause and does nothing else. `check` waits for the work on
   * `stream` and then does the same, or gives HEED_OK. On a CPU the faulty call itself is refused,
   * and `check` has nothing to report. */
  heed_status (*check)(void* stream, char* message, size_t message_size);
} heed_kernel;

static inline heed_argument heed_tensor(const char* name, const DLTensor* tensor) {
  const heed_argument argument = {name, {HEED_TENSOR, {tensor}}};
  return argument;
}

static inline heed_argument heed_integer(const char* name, int64_t integer) {
  heed_argument argument = {name, {HEED_INTEGER, {NULL}}};
  argument.value.as.integer = integer;
  return argument;
}

static inline heed_argument heed_real(const char* name, double real) {
  heed_argument argument = {name, {HEED_REAL, {NULL}}};
  argument.value.as.real = real;
  return argument;
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */
#endif

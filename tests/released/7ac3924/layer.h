/* A kernel that isoform 0.1.0 compiled for "x86_64-pc-linux-gnu" (x86-64-v3).
   It needs only the C library and libm. */
#ifndef ISOFORM_KERNEL_layer_H
#define ISOFORM_KERNEL_layer_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef ISOFORM_INTERFACE_VERSION
#define ISOFORM_INTERFACE_VERSION 1
#define ISOFORM_WORKSPACE_ALIGNMENT 64

/* What a call returns. Unless it is ISOFORM_OK, nothing was written. */
enum {
  ISOFORM_OK,
  ISOFORM_UNSUPPORTED_CPU, /* The kernel uses instructions that this CPU lacks. */
  ISOFORM_OUT_OF_MEMORY,
  ISOFORM_MISALIGNED_WORKSPACE
};

typedef void (*isoform_task)(void* closure, int64_t share);

/* What a caller may lend to a call. Any member may be null, and so may the context. */
typedef struct {
  /* Scratch memory, for one call at a time. Without it, the call allocates its own. */
  void* workspace;
  /* Runs task(closure, share) for shares 0 to count - 1, on any threads, and waits for them.
     Without it, the calling thread does all the work. */
  void (*parallel_for)(void* user, isoform_task task, void* closure, int64_t count);
  void* user;
} isoform_context;

typedef struct {
  const char* name;
  const char* type; /* "f32", "i64", "ui8"... An "i1" is a byte that holds 0 or 1. */
  int rank;
  const int64_t* shape;
  size_t bytes;
} isoform_array;
#elif ISOFORM_INTERFACE_VERSION != 1
#error "these kernels have different interface versions: compile them with one release of isoform"
#endif

#define LAYER_WORKSPACE_BYTES 0
#define LAYER_MAX_THREADS 2

#define LAYER_ARGUMENT_COUNT 1
static const int64_t layer_in0_shape[] = {7, 20};
static const isoform_array layer_arguments[] = {
    {"x", "f32", 2, layer_in0_shape, 560},
    {NULL, NULL, 0, NULL, 0}};

#define LAYER_RESULT_COUNT 1
static const int64_t layer_out0_shape[] = {7, 24};
static const isoform_array layer_results[] = {
    {"y", "f32", 2, layer_out0_shape, 672},
    {NULL, NULL, 0, NULL, 0}};

/* The ISOFORM_INTERFACE_VERSION that the code was compiled with. */
extern const int layer_interface_version;
/* LAYER_WORKSPACE_BYTES, for callers that load the kernel at run time. */
extern const int64_t layer_workspace_bytes;

/* Arrays are dense and row-major, and a result must overlap no other array. Calls are reentrant. */
int layer_call(const void* const* arguments, void* const* results, const isoform_context* context);

static inline int layer_run(
    const float* in_x, /* f32[7, 20] */
    float* out_y, /* f32[7, 24] */
    const isoform_context* context) {
  const void* const arguments[] = {in_x, NULL};
  void* const results[] = {out_y, NULL};
  return layer_call(arguments, results, context);
}

#ifdef __cplusplus
}
#endif

#endif

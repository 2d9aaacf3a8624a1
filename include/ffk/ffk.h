/* ffk: the feed-forward layers of language models, on CUDA GPUs and on CPUs.
 *
 *     y = down(act(gate(x)) * up(x))
 *
 * Create a context (one device), a stream (a queue on it) and an operation (weights), then call
 * ffk_run(). This header needs no CUDA header. These rules hold throughout it:
 *
 * Structs     A struct that starts with `struct_size` may grow at its end. Start from all zeros,
 *             which means "the default" in every field, and set the size with FFK_SIZED(); also in
 *             a struct that a call fills. Structs are read during the call and not kept, but
 *             borrowed data and the `user` of a callback are. Callbacks must not throw.
 * Matrices    All are row-major. Sizes and strides count values, never bytes: from bytes they are
 *             bytes / block_bytes * block_values. A pointer needs only the alignment of its type;
 *             rows that start at multiples of 16 bytes run fastest.
 * Errors      A call that can fail returns ffk_status and leaves a message for ffk_last_error().
 *             A refused call has queued nothing and written nothing, not even its handle, and
 *             every object stays usable. The library never prints, aborts or exits.
 * Threads     Any number of threads may share a context or an operation. A stream or an event
 *             serves one thread at a time.
 * Lifetimes   Destroy a context after everything made from it. Every destroy function takes NULL.
 */
#ifndef FFK_FFK_H
#define FFK_FFK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FFK_VERSION_MAJOR 1
#define FFK_VERSION_MINOR 1
#define FFK_VERSION_PATCH 0

#if defined(__GNUC__)
#define FFK_API __attribute__((visibility("default")))
#else
#define FFK_API
#endif

/* Lets an enum hold the values of later versions, which in C++ it otherwise need not. */
#ifdef __cplusplus
#define FFK_ENUM : int
#else
#define FFK_ENUM
#endif

/* The first initializer of every sized struct: `ffk_args args = {FFK_SIZED(ffk_args), ...};`
 * C++ takes that from C++20 on, with the fields in order. */
#define FFK_SIZED(type) .struct_size = sizeof(type)

/* The version of the library that is loaded, as "major.minor.patch". */
FFK_API const char *ffk_version(void);

/* ---- Errors ---------------------------------------------------------------------------------- */

typedef enum ffk_status FFK_ENUM {
    FFK_OK = 0,
    FFK_ERROR_INVALID = 1,     /* The arguments break a rule of this header. */
    FFK_ERROR_UNSUPPORTED = 2, /* The request makes sense, but this build or device cannot do it. */
    FFK_ERROR_OUT_OF_MEMORY = 3,
    FFK_ERROR_NO_DEVICE = 4, /* No such GPU, no driver, or no code for the card in this build. */
    FFK_ERROR_DEVICE = 5,    /* A CUDA or cuBLASLt call failed. Earlier steps may be queued. */
    FFK_ERROR_IO = 6,        /* A file could not be opened, read or written. */
    FFK_ERROR_CORRUPT = 7,   /* A file is cut short or contradicts itself. */
    FFK_ERROR_NOT_FOUND = 8  /* A file has no such tensor, layer or expert. */
} ffk_status;

/* A short constant name such as "invalid argument". Never NULL. */
FFK_API const char *ffk_status_name(ffk_status status);

/* Why this thread's latest failing call failed: the argument, its value and the rule. Never NULL.
 * The text lasts until this thread's next failure. */
FFK_API const char *ffk_last_error(void);

/* Sets this thread's message and returns `status`, for libraries that are layered on ffk. */
FFK_API ffk_status ffk_set_last_error(ffk_status status, const char *message);

/* ---- Types and views ------------------------------------------------------------------------- */

typedef enum ffk_type FFK_ENUM {
    FFK_TYPE_NONE = 0,
    FFK_TYPE_F32 = 1, /* These three are "the float types". */
    FFK_TYPE_F16 = 2,
    FFK_TYPE_BF16 = 3,
    FFK_TYPE_E4M3 = 4,  /* FP8 e4m3fn: largest value 448, no infinity. Needs scales. */
    FFK_TYPE_I8 = 5,    /* Needs scales. */
    FFK_TYPE_UE8M0 = 6, /* Scales only: 2^(byte - 127), and 255 is NaN. */
    FFK_TYPE_I32 = 7,   /* Ids and counts of experts, and an output of ffk_int8_gemv(). */
    /* ggml's block formats, in its own layout, for weights only. Their scales are in the blocks. */
    FFK_TYPE_Q4_0 = 8,
    FFK_TYPE_Q4_1 = 9,
    FFK_TYPE_Q5_0 = 10,
    FFK_TYPE_Q5_1 = 11,
    FFK_TYPE_Q8_0 = 12,
    FFK_TYPE_Q4_K = 13,
    FFK_TYPE_Q5_K = 14,
    FFK_TYPE_Q6_K = 15,
    FFK_TYPE_MXFP4 = 16,
    FFK_TYPE_I64 = 17, /* Ids and counts of experts. */
    /* More of ggml's block formats. */
    FFK_TYPE_Q2_K = 18,
    FFK_TYPE_Q3_K = 19,
    FFK_TYPE_IQ4_NL = 20,
    FFK_TYPE_IQ4_XS = 21,
    FFK_TYPE_NVFP4 = 22, /* As GGUF holds it. From safetensors it is E2M1 with e4m3 scales. */
    /* For weights only, and all three need scales. Two 4-bit codes share a byte, which is their
     * block, and the even column has the low half. */
    FFK_TYPE_U4 = 23,  /* code - zero point, which is 8 unless the weights have zero_points. */
    FFK_TYPE_U8 = 24,  /* Likewise, with 128. */
    FFK_TYPE_E2M1 = 25 /* FP4: largest value 6. */
} ffk_type;

/* What the bits of one value mean, before any scale. */
typedef enum ffk_code FFK_ENUM {
    FFK_CODE_FLOAT = 0,
    FFK_CODE_INTEGER = 1,
    FFK_CODE_TABLE = 2 /* A place in a table of 16 values. */
} ffk_code;

typedef struct ffk_type_info {
    size_t struct_size;   /* Of the library's own, which the caller only reads. */
    const char *name;     /* Lower case, such as "bf16". */
    int32_t block_values; /* A row is a whole number of blocks of this many values... */
    int32_t block_bytes;  /* ...each of this many bytes. */
    int32_t alignment;    /* In bytes, that a pointer to this type needs. */
    bool is_float;        /* One of the float types. */
    bool is_weight;       /* May be the type of ffk_weights. */
    bool needs_scales;    /* Comes with ffk_scales. */
    /* The fields from here on came with version 1.1. */
    const char *safetensors_name; /* Its dtype there, such as "BF16", or NULL. */
    int32_t gguf_id;              /* Its number in a GGUF file and in ggml, or -1. */
    ffk_code code;
    int32_t code_bits;
    int32_t group_values; /* That share a scale inside a block; 0 unless is_block. */
    bool is_block;        /* A block format: its blocks hold their own scales. */
    bool has_offset;      /* A group has an offset of its own beside its scale. */
} ffk_type_info;

/* A constant description, or NULL for FFK_TYPE_NONE and for values past the last type. */
FFK_API const ffk_type_info *ffk_type_describe(ffk_type type);

/* Where data lives. On a CPU context all three are ordinary memory. */
typedef enum ffk_memory FFK_ENUM {
    FFK_MEMORY_DEVICE = 0, /* The context's device. */
    FFK_MEMORY_HOST = 1,   /* Pageable. A GPU takes it for weights to copy, and in ffk_run(). */
    FFK_MEMORY_PINNED = 2  /* Page-locked host memory, which a GPU reads and writes in place. */
} ffk_memory;

/* A block size that spans the whole dimension. */
#define FFK_WHOLE (-1)

/* One scale for each block of a matrix, in the same kind of memory as the matrix. The value at
 * (r, c) is multiplied by the scale at ((r + row_offset) / block_rows, (c + col_offset) /
 * block_cols). Blocks at the edges may be partial.
 *
 *                                 block_rows  block_cols
 *     DeepSeek and Qwen FP8       128         128
 *     per channel, or per token   1           FFK_WHOLE
 *     per group of g inputs       1           g
 *     per tensor                  FFK_WHOLE   FFK_WHOLE
 */
typedef struct ffk_scales {
    size_t struct_size;
    const void *data;
    ffk_type type;      /* A float type or FFK_TYPE_UE8M0; for FFK_TYPE_E2M1, also e4m3. */
    int64_t rows, cols; /* Of the grid of scales: exactly the blocks that the matrix touches. */
    int64_t block_rows, block_cols; /* Default 128. Never guessed from the grid. */
    int64_t row_stride, col_stride; /* Defaults: cols * col_stride, and 1. */
    int64_t row_offset, col_offset; /* How far into its first block a sliced matrix starts. */
    /* For the weights of experts, as in ffk_weights. The default stride is rows * row_stride. */
    int64_t expert_stride;
    const void *const *expert_data;
} ffk_scales;

/* Activations, one token to a row; or a vector, as one row. Inputs are never written, so the
 * const of their data may be cast away. */
typedef struct ffk_view {
    size_t struct_size;
    void *data; /* May be NULL if there are no rows. */
    ffk_memory memory;
    ffk_type type;
    int64_t rows, cols;
    int64_t row_stride;       /* At least cols, which is the default. Gaps are never touched. */
    const ffk_scales *scales; /* For the types that need them, and no others. */
} ffk_view;

typedef enum ffk_layout FFK_ENUM {
    FFK_LAYOUT_ROWS = 0,   /* Row after row, as in a file. */
    FFK_LAYOUT_PACKED = 1, /* As ffk_pack() wrote it. */
    /* The `qweight` of these two, for weights that are copied, packed or dequantised. It is aligned
     * int32 words, each full with P codes from the low end: 8 of U4, or 4 of U8. row_stride leads
     * from one row of words to the next, and still counts codes. By default there are no gaps. */
    FFK_LAYOUT_GPTQ = 2, /* U4 or U8, [inputs / P, outputs]: a word has P inputs of one output. */
    FFK_LAYOUT_AWQ = 3   /* U4, [inputs, outputs / 8]: a word has outputs 0, 2, 4, 6, 1, 3, 5, 7. */
} ffk_layout;

typedef enum ffk_zero_form FFK_ENUM {
    FFK_ZEROS_BYTES = 0, /* A byte each. */
    /* Aligned int32 words that hold those of P consecutive rows of the grid, from the low end:
     * compressed-tensors, and GPTQ v2. */
    FFK_ZEROS_WORDS = 1,
    FFK_ZEROS_GPTQ_V1 = 2, /* The same, once 1 is added to each field, with carries. */
    FFK_ZEROS_AWQ = 3      /* As FFK_ZEROS_WORDS, for U4, in the order of FFK_LAYOUT_AWQ. */
} ffk_zero_form;

/* The code that stands for 0, for each scale of U4 or U8 weights, in the same kind of memory. */
typedef struct ffk_zero_points {
    size_t struct_size;
    const void *data;
    ffk_zero_form form;
    /* In bytes or words, as the form has them. Defaults: the grid's cols * col_stride, and 1. */
    int64_t row_stride, col_stride;
    int64_t expert_stride; /* As in ffk_scales. */
    const void *const *expert_data;
    int64_t row_offset; /* How many rows into its first words a sliced grid starts: below P. */
} ffk_zero_points;

/* A matrix of [outputs, inputs], as PyTorch's Linear and ggml store it. Gate and up may be
 * separate, stacked or interleaved: each is a pointer and a row stride. In an operation with
 * experts it stands for one such matrix for each, all of one shape and layout. */
typedef struct ffk_weights {
    size_t struct_size;
    const void *data;
    ffk_memory memory;
    ffk_type type;
    int64_t rows, cols;       /* Outputs and inputs, each from 1 to 2^30. */
    int64_t row_stride;       /* At least cols, which is the default. */
    const ffk_scales *scales; /* For the types that need them, and no others. */
    /* Optional: [1, rows] of a float type, added to the product; with experts, [experts, rows]. */
    const ffk_view *bias;
    /* The data is stored as [inputs, outputs], and row_stride (default: rows) leads from one input
     * to the next. For copied weights of a float type only. */
    bool transposed;
    /* Stacked experts: from one expert's matrix to the next. Default: stored rows * row_stride. */
    int64_t expert_stride;
    /* Or separate experts: a host array with each one's data, in place of `data`. If they are
     * borrowed on a GPU and do not rise in even steps, creation copies a table of them to the
     * device. It then waits for the stream, and is refused during capture. */
    const void *const *expert_data;
    /* Packed data is aligned to 16 bytes and has no row_stride or expert_stride: stacked experts
     * follow each other directly. The other fields are as they were before packing. */
    ffk_layout layout;
    const ffk_zero_points *zero_points; /* Optional, for U4 and U8. */
    /* Optional, for any quantised type: [1, 1] of f32, or with experts [experts, 1]. It multiplies
     * every value, as ModelOpt's and GGUF's do, or else divides it, as compressed-tensors' does. */
    const ffk_view *global_scale;
    bool global_scale_divides;
    /* Optional, for U4 and U8, as GPTQ's g_idx: [1, cols] of i32, or with experts [experts, cols].
     * It says which column of the scales each input has. They may then have any number of columns,
     * and their block_cols and col_offset play no part. An index out of range is refused on a CPU
     * and in pageable memory. Elsewhere, or if it is written later, its input's weights are NaN. */
    const ffk_view *group_index;
} ffk_weights;

/* ---- Contexts -------------------------------------------------------------------------------- */

typedef struct ffk_context ffk_context;

typedef enum ffk_device FFK_ENUM {
    FFK_DEVICE_AUTO = 0, /* CUDA device `ordinal` if it is usable, and otherwise the CPU. */
    FFK_DEVICE_CPU = 1,
    FFK_DEVICE_CUDA = 2 /* Never falls back. */
} ffk_device;

/* Hooks for all the memory that a context and its objects allocate. They may be called from any
 * thread that calls ffk. `native_stream` is the cudaStream_t on which device memory is first used,
 * or NULL if it must be ready for every stream. Memory is released only after its last use ended.
 * allocate() returns NULL if it has nothing to give. */
typedef struct ffk_allocator {
    size_t struct_size;
    void *user;
    void *(*allocate)(void *user, ffk_memory memory, size_t bytes, size_t alignment,
                      void *native_stream);
    void (*release)(void *user, ffk_memory memory, void *pointer, size_t bytes);
} ffk_allocator;

/* The CPU kernels are built once for each of these. They sum in different orders, so the last bits
 * of a result of ffk_run() depend on which is in use. Later sets get new numbers, so the numbers
 * say nothing of age. */
typedef enum ffk_isa FFK_ENUM {
    FFK_ISA_BEST = 0,
    FFK_ISA_PORTABLE = 1,
    FFK_ISA_AVX2 = 2,   /* With FMA and F16C. */
    FFK_ISA_AVX512 = 3, /* F, BW, DQ and VL. */
    FFK_ISA_AVX512_VNNI = 4,
    FFK_ISA_AVX512_BF16 = 5, /* With VNNI. Like a GPU, it may multiply bf16 weights in bf16. */
    FFK_ISA_NEON = 6,
    FFK_ISA_NEON_DOT = 7
} ffk_isa;

/* Calls task(argument, i) once for each i from 0 to count - 1, in any order and on any threads, and
 * returns when all have ended. Tasks never wait for each other, and need 64 KiB of stack. */
typedef void ffk_parallel_for(void *user, int32_t count, void (*task)(void *argument, int32_t i),
                              void *argument);

typedef struct ffk_context_desc {
    size_t struct_size;
    ffk_device device;
    int32_t ordinal; /* Which CUDA device. */
    const ffk_allocator *allocator;
    int32_t threads;             /* CPU: threads that share a call. Default: all that may run. */
    int32_t shared_memory_limit; /* GPU: bytes a block may use. Default: the card's limit. */
    bool no_dependent_launch;    /* GPU: a kernel starts only after the one before it has ended. */
    bool no_cublaslt;            /* GPU: never open cuBLASLt; ffk's kernels serve every size. */
    /* CPU: the caller's threads, in place of ffk's own. It is called on the thread that calls ffk,
     * with a count of at most `threads`. */
    ffk_parallel_for *parallel_for;
    void *parallel_for_user;
    /* CPU: use nothing newer than this. A processor that lacks it gets the best earlier set of the
     * same family, or the portable code; ffk_context_info.features says which. */
    ffk_isa isa_limit;
} ffk_context_desc;

typedef struct ffk_context_info {
    size_t struct_size;
    ffk_device device; /* Never FFK_DEVICE_AUTO. */
    int32_t ordinal;
    const char *name;     /* Of the card or the processor. Strings last as long as the context. */
    const char *features; /* The instruction sets and launch features in use, space-separated. */
    int32_t processors;   /* Multiprocessors of a GPU; threads in use on a CPU. */
    int32_t compute_capability;              /* 90 for 9.0; 0 on a CPU. */
    int32_t driver_version, runtime_version; /* 13000 for CUDA 13.0; 0 on a CPU. */
    /* Main memory, on a CPU within any cgroup or rlimit, and the last-level cache; 0: unknown. */
    int64_t memory_bytes, cache_bytes;
    /* Why FFK_DEVICE_AUTO took the CPU and not the GPU, such as a driver that is too old. NULL for
     * every other context. */
    const char *fallback_reason;
} ffk_context_info;

/* How many CUDA devices there are: 0 without a driver, and in a build without CUDA. */
FFK_API int32_t ffk_cuda_device_count(void);

/* `desc` may be NULL. Several contexts may coexist. A GPU context uses the device's primary CUDA
 * context, and no call changes the caller's current device. It needs compute capability 8.0. */
FFK_API ffk_status ffk_context_create(const ffk_context_desc *desc, ffk_context **context);
FFK_API void ffk_context_destroy(ffk_context *context);
FFK_API ffk_status ffk_context_get_info(const ffk_context *context, ffk_context_info *info);

/* ---- Streams, buffers and events ------------------------------------------------------------- */

/* An ordered queue and its workspace. On a GPU a call queues its work and returns. On a CPU the
 * work has finished when the call returns. */
typedef struct ffk_stream ffk_stream;

/* On a GPU the stream starts with a non-blocking cudaStream_t of its own. */
FFK_API ffk_status ffk_stream_create(ffk_context *context, ffk_stream **stream);

/* Frees the workspace, so work queued through the stream must have ended, and graphs captured
 * through it must not be launched again unless they were given the caller's workspace. */
FFK_API void ffk_stream_destroy(ffk_stream *stream);

/* Sends later work to the caller's cudaStream_t. NULL is CUDA's legacy default stream, however the
 * caller was compiled; cudaStreamPerThread is the other. It makes no CUDA call. Runs that use the
 * stream's own workspace must not overlap, so order the new stream after the old one, or pass a
 * workspace. Unsupported on a CPU. */
FFK_API ffk_status ffk_stream_set_native(ffk_stream *stream, void *native_stream);

/* The cudaStream_t that work goes to; NULL on a CPU. */
FFK_API void *ffk_stream_get_native(const ffk_stream *stream);

/* Waits for all queued work, and reports a fault in it. */
FFK_API ffk_status ffk_stream_synchronize(ffk_stream *stream);

/* The same without waiting: `idle` says whether all queued work has ended. */
FFK_API ffk_status ffk_stream_poll(ffk_stream *stream, bool *idle);

/* Calls function(user) on the host after earlier work and before later work. A CPU calls it on this
 * thread; a GPU on one of CUDA's, where it must call neither CUDA nor ffk. */
typedef void ffk_host_function(void *user);
FFK_API ffk_status ffk_stream_call(ffk_stream *stream, ffk_host_function *function, void *user);

/* Uninitialised memory, aligned to 256 bytes, for programs that have no allocator of their own. */
typedef struct ffk_buffer ffk_buffer;

FFK_API ffk_status ffk_buffer_create(ffk_context *context, ffk_memory memory, size_t bytes,
                                     ffk_buffer **buffer);
/* Queued work that uses the buffer must have ended. */
FFK_API void ffk_buffer_destroy(ffk_buffer *buffer);
/* NULL for a buffer of no bytes. */
FFK_API void *ffk_buffer_data(const ffk_buffer *buffer);

/* Queues a copy between any two kinds of memory. The ranges must not overlap. */
FFK_API ffk_status ffk_copy(ffk_stream *stream, void *destination, const void *source,
                            size_t bytes);

/* A point in a stream. One that was never recorded counts as reached. */
typedef struct ffk_event ffk_event;

FFK_API ffk_status ffk_event_create(ffk_context *context, ffk_event **event);
FFK_API void ffk_event_destroy(ffk_event *event);
FFK_API ffk_status ffk_event_record(ffk_event *event, ffk_stream *stream);
FFK_API ffk_status ffk_event_poll(ffk_event *event, bool *reached);
/* The calling thread waits. */
FFK_API ffk_status ffk_event_synchronize(ffk_event *event);
/* Later work on `stream` waits; the calling thread does not. */
FFK_API ffk_status ffk_stream_wait_event(ffk_stream *stream, ffk_event *event);

/* ---- Graphs ---------------------------------------------------------------------------------- */

/* A run of calls, replayed in one submission. It keeps their pointers, shapes and plans, and reads
 * the data anew each time. It serves one thread at a time. */
typedef struct ffk_graph ffk_graph;

/* From now on the stream records runs, stand-alone kernels, copies and host functions, and executes
 * none. On a GPU this is a CUDA capture, which also takes in the caller's own kernels on the native
 * stream; that must not be CUDA's default stream. All that this header says of capture holds on
 * every device, so call ffk_op_prepare() first. A recording stream also refuses events, waiting and
 * ffk_stream_set_native(). A refused call leaves the recording intact. */
FFK_API ffk_status ffk_graph_begin(ffk_stream *stream);

/* Ends the recording, or abandons it if `graph` is NULL. It fails if a recorded call failed part of
 * the way. The stream then executes calls again, whatever the result. */
FFK_API ffk_status ffk_graph_end(ffk_stream *stream, ffk_graph **graph);

/* Queues the recorded work on any stream of the context. Runs that were given no workspace use that
 * of the stream that recorded them, which must still exist and have no other run in progress. */
FFK_API ffk_status ffk_graph_launch(ffk_graph *graph, ffk_stream *stream);

/* Launches that are already queued still finish. */
FFK_API void ffk_graph_destroy(ffk_graph *graph);

/* ---- Operations ------------------------------------------------------------------------------ */

/* Weights and what to do with them. It must outlive its queued runs and the graphs they are in,
 * unless it is on a GPU, borrows its weights and has no expert_data. */
typedef struct ffk_op ffk_op;

/* With a gate the result is act(gate) * up. Without one it is act(up). */
typedef enum ffk_activation FFK_ENUM {
    FFK_ACTIVATION_DEFAULT = 0, /* The identity for a linear with no gate, and otherwise SiLU. */
    FFK_ACTIVATION_IDENTITY = 1,
    FFK_ACTIVATION_SILU = 2,
    FFK_ACTIVATION_GELU_TANH = 3,
    FFK_ACTIVATION_GELU_ERF = 4,
    FFK_ACTIVATION_RELU = 5,
    FFK_ACTIVATION_RELU_SQUARED = 6,
    /* gpt-oss's, which needs a gate: g = min(gate, limit), u = clamp(up, -limit, limit), and the
     * result is (u + 1) * g * sigmoid(alpha * g). */
    FFK_ACTIVATION_SWIGLU_CLAMPED = 7,
    /* DeepSeek-V4's, which needs a gate too: u * g * sigmoid(g), with the same g and u. */
    FFK_ACTIVATION_SILU_CLAMPED = 8
} ffk_activation;

/* A constant name such as "gelu_tanh", or NULL for values past the last activation. */
FFK_API const char *ffk_activation_name(ffk_activation activation);

/* Who holds the weights, and with them their scales, biases, norm weight and smoothing vectors. */
typedef enum ffk_storage FFK_ENUM {
    /* ffk copies them from any kind of memory. Creation waits for the copy, and so for the stream,
     * but never for the whole device. The sources may then be freed. Not during capture. Quantised
     * weights are rearranged on the way where that makes them faster and adds at most 5%. */
    FFK_STORAGE_COPY = 0,
    /* They stay in place, where the device can read them. ffk keeps nothing derived from them, so
     * they may be rewritten between calls, also by work queued just before. Creating and destroying
     * make no CUDA call and are legal during capture. */
    FFK_STORAGE_BORROW = 1,
    /* Borrowed, with the promise that no queued work is writing them when a call is made. A kernel
     * then starts to load them while the one before it ends, as it does with copied weights. */
    FFK_STORAGE_BORROW_CONSTANT = 2
} ffk_storage;

/* x / sqrt(mean(x^2) + epsilon) * (weight + weight_offset), for each token. */
typedef struct ffk_rms_norm {
    size_t struct_size;
    const ffk_view *weight; /* [1, inputs] of a float type. */
    float epsilon;          /* 0 means the default, 1e-6. */
    float weight_offset;    /* 1 for Gemma. */
} ffk_rms_norm;

/* How activations are rounded to 8 bits. All arithmetic is f32. With v = x / smoothing:
 *
 *     scale = static_scale, or else max(largest |v| of the group / top, 2^-126)
 *     code  = v * (1 / scale), rounded to nearest even and clamped to the type's finite range
 *
 * where top is 127 for int8 and 448 for e4m3. A group that holds NaN or infinity gets a NaN scale
 * and codes of 0. Under a static scale, NaN becomes 0 in int8 and stays NaN in e4m3. */
typedef struct ffk_quantization {
    size_t struct_size;
    ffk_type type;             /* FFK_TYPE_I8 or FFK_TYPE_E4M3. */
    float static_scale;        /* If positive, the one scale of every value. */
    int64_t group_size;        /* Inputs that share a scale. Default: the whole token. */
    const ffk_view *smoothing; /* Optional: [1, inputs] of a float type; SmoothQuant's factors. */
} ffk_quantization;

typedef struct ffk_op_options {
    size_t struct_size;
    ffk_storage storage;
    ffk_type copy_type; /* Copied weights of a float type are converted to this float type. */
    ffk_activation activation;
    /* Of the clamped activations. Defaults: 1.702 and 7. A limit of INFINITY is none. */
    float alpha, limit;
    const ffk_rms_norm *norm; /* Applied to x first. */
    /* Round the input of gate and up (after the norm), and the input of down, to 8 bits: W8A8.
     * This changes answers, so it happens only on request. */
    const ffk_quantization *quantize_input, *quantize_intermediate;
    /* A token's result has the same bits whatever else is in the batch. Some sizes are slower,
     * because only plans whose order of summation depends on the weights alone are used. */
    bool batch_invariant;
} ffk_op_options;

#define FFK_MAX_EXPERTS 4096

/* y = act(gate(x)) * up(x), or without a gate y = act(up(x)), which by default is x * up^T. */
typedef struct ffk_linear_desc {
    size_t struct_size;
    const ffk_weights *gate; /* Optional, with the shape of up. */
    const ffk_weights *up;   /* [outputs, inputs] */
    const ffk_op_options *options;
    /* If there are experts, each call says which of them a token goes to: see ffk_args. That is
     * ggml's mul_mat_id. Both fields are as in ffk_moe_desc. */
    int32_t experts, top_k;
} ffk_linear_desc;

/* y = down(act(gate(x)) * up(x)), or without a gate y = down(act(up(x))). Each matrix may have its
 * own type, though gate and up are fused only if theirs is the same. */
typedef struct ffk_ffn_desc {
    size_t struct_size;
    const ffk_weights *gate; /* Optional, with the shape of up. */
    const ffk_weights *up;   /* [intermediate, inputs] */
    const ffk_weights *down; /* [outputs, intermediate] */
    const ffk_op_options *options;
} ffk_ffn_desc;

typedef enum ffk_scoring FFK_ENUM {
    FFK_SCORING_SOFTMAX = 0, /* Over all experts. */
    FFK_SCORING_SIGMOID = 1,
    FFK_SCORING_SQRT_SOFTPLUS = 2 /* sqrt(log(1 + e^logit)) */
} ffk_scoring;

/* How a token's logits choose its experts, in f32. Experts are ranked by their logits or, with a
 * bias or groups, by score + bias. Ties go to the lower index and NaN ranks last, so the ids are
 * always valid and distinct. They come best first. An expert's weight is
 *
 *     score / (renormalize ? sum of the chosen scores + 1e-20 : 1) * scale
 *
 * gpt-oss's softmax over the chosen logits is FFK_SCORING_SOFTMAX with `renormalize`. */
typedef struct ffk_routing {
    size_t struct_size;
    ffk_scoring scoring;
    bool renormalize;
    float scale; /* Default 1. */
    /* DeepSeek-V3's: the experts are cut into `groups` equal runs of at least two. A run scores the
     * sum of its two best, and only the best `top_groups` runs are chosen from. */
    int32_t groups, top_groups;
    const ffk_view *bias; /* Optional: [1, experts] of a float type. It sways only the choice. */
} ffk_routing;

/* A mixture of experts, each an FFN as in ffk_ffn_desc:
 *
 *     y = sum over a token's experts of weight * expert(x) + sigmoid(shared_gate(x)) * shared(x)
 *
 * Only the experts that a call hits are read, and nothing is read back to the host, so a captured
 * call can be replayed with other ids. */
typedef struct ffk_moe_desc {
    size_t struct_size;
    int32_t experts; /* That this operation holds, from 1 to FFK_MAX_EXPERTS. */
    int32_t top_k;   /* The most ids that a token has, up to FFK_MAX_EXPERTS. Default 1. */
    const ffk_weights *gate, *up, *down; /* The gate is optional. */
    /* The norm also comes before the router and the shared gate, which take no other arithmetic
     * option. Smoothing and static scales are the same for every expert. With smoothing, a call
     * that runs the router or the shared expert needs x of a float type. */
    const ffk_op_options *options;
    /* Optional: [all the layer's experts, inputs], with its bias. Calls without ids then choose
     * top_k experts for each token themselves. `routing` may be NULL for the defaults. */
    const ffk_weights *router;
    const ffk_routing *routing;
    /* Optional: an FFN that every token takes. Without options of its own, it has those above. */
    const ffk_ffn_desc *shared;
    const ffk_weights *shared_gate; /* Optional: [1, inputs]. Without it the factor is 1. */
    int32_t first_expert;           /* The id of the first expert here, if this is a shard. */
} ffk_moe_desc;

/* Weights are copied on `stream`. The operation then runs on any stream of the same context. */
FFK_API ffk_status ffk_linear_create(ffk_stream *stream, const ffk_linear_desc *desc, ffk_op **op);
FFK_API ffk_status ffk_ffn_create(ffk_stream *stream, const ffk_ffn_desc *desc, ffk_op **op);
FFK_API ffk_status ffk_moe_create(ffk_stream *stream, const ffk_moe_desc *desc, ffk_op **op);

/* Never waits for the device. */
FFK_API void ffk_op_destroy(ffk_op *op);

typedef enum ffk_support FFK_ENUM {
    FFK_SUPPORT_NONE = 0,    /* Creation would fail as unsupported; ffk_last_error() says why. */
    FFK_SUPPORT_GENERIC = 1, /* Right answers, from kernels that take any shape and are slower. */
    FFK_SUPPORT_FAST = 2
} ffk_support;

/* How well a descriptor would run at a few tokens. Data pointers may be NULL, which counts as
 * aligned, and are never read. A descriptor that breaks a rule is an error, as in creation. */
FFK_API ffk_status ffk_linear_query(const ffk_context *context, const ffk_linear_desc *desc,
                                    ffk_support *support);
FFK_API ffk_status ffk_ffn_query(const ffk_context *context, const ffk_ffn_desc *desc,
                                 ffk_support *support);
FFK_API ffk_status ffk_moe_query(const ffk_context *context, const ffk_moe_desc *desc,
                                 ffk_support *support);

typedef struct ffk_op_info {
    size_t struct_size;
    const char *name;                       /* "linear", "ffn" or "moe". */
    int64_t inputs, intermediate, outputs;  /* A linear has an intermediate of 0. */
    ffk_type gate_type, up_type, down_type; /* As stored; FFK_TYPE_NONE where there is none. */
    ffk_activation activation;              /* Never FFK_ACTIVATION_DEFAULT. */
    int64_t weight_bytes;                   /* Of all its matrices, with all but their biases. */
    int64_t owned_bytes;                    /* Memory held for copies; 0 if borrowed. */
    int32_t experts, top_k;                 /* 0 without experts. */
    int64_t expert_bytes;                   /* One expert's share of weight_bytes. */
    int64_t router_experts;                 /* Rows of the router; 0 without one. */
    int64_t shared_intermediate;            /* 0 without a shared expert. */
} ffk_op_info;

FFK_API ffk_status ffk_op_get_info(const ffk_op *op, ffk_op_info *info);

/* ---- Packing --------------------------------------------------------------------------------- */
/* A GPU multiplies quantised weights fastest once they are rearranged for its tensor cores. Copied
 * weights are packed without asking. A runtime that owns its memory packs each matrix itself, and
 * borrows the result with `layout` set. Gate and up are still fused if both are packed.
 *
 * Packing loses nothing. The scales and zero points of U4, U8 and E2M1 move into the packed data,
 * and so do those of MXFP8, which is e4m3 with ue8m0 scales for every 32 columns. Their structs
 * still describe them, but their data is no longer read and may be NULL. Other separate scales,
 * global scales and biases are neither read nor moved. The packed layout belongs to one build of
 * ffk and one kind of device: it is no file format, so never store it.
 *
 * `experts` is 0 for a single matrix. These have no packed layout, and get FFK_ERROR_UNSUPPORTED:
 * a CPU; the float types; weights with a group_index; U4 and U8 unless their scales are f16 or bf16
 * in groups of a multiple of 32 columns; and E2M1 unless they are e4m3 in groups of a multiple of
 * 16, or ue8m0 of 32. */

/* The size of the weights once packed. Rows are padded to a multiple of 32 and columns to one of
 * 128. Without padding it is exactly the size of the dense rows, and of the scales that move with
 * them if each row has one for every 128 columns or fewer. A zero point takes a byte. Data pointers
 * may be NULL. */
FFK_API ffk_status ffk_packed_bytes(const ffk_context *context, const ffk_weights *weights,
                                    int32_t experts, size_t *bytes);

/* Queues the packing of weights that the device can read. `packed` is aligned to 16 bytes, has at
 * least ffk_packed_bytes() and does not overlap them: to replace a matrix in place, pack it into
 * scratch and copy that back. Every 32 rows are packed on their own and follow each other, so that
 * can be done a multiple of 32 rows at a time, as can unpacking. It may be captured. */
FFK_API ffk_status ffk_pack(ffk_stream *stream, const ffk_weights *weights, int32_t experts,
                            void *packed, size_t bytes);

/* The reverse: writes packed weights as dense FFK_LAYOUT_ROWS, expert after expert. */
FFK_API ffk_status ffk_unpack(ffk_stream *stream, const ffk_weights *weights, int32_t experts,
                              void *rows, size_t bytes);

/* The same for scales that moved: writes the grid of weights->scales without gaps, row after row
 * and expert after expert. If the weights have zero points, it writes those likewise, a byte each.
 */
FFK_API ffk_status ffk_unpack_scales(ffk_stream *stream, const ffk_weights *weights,
                                     int32_t experts, void *scales, void *zero_points);

/* ---- Running --------------------------------------------------------------------------------- */

typedef struct ffk_args {
    size_t struct_size;
    /* [tokens, inputs]. A float type, whatever the weights are; or int8 or e4m3 with scales, as
     * ffk_quantize() writes them, in which case quantize_input is not applied again. */
    const ffk_view *x;
    /* [tokens, outputs] of a float type. It may be the very same view as the residual and, for an
     * ffn or a moe, as x. Any other overlap with an input, the weights or the workspace is refused.
     */
    const ffk_view *y;
    const ffk_view *residual; /* Optional: [tokens, outputs] of a float type, added last. */
    /* Optional scratch on the device, aligned to 256 bytes. It holds nothing between calls and
     * needs no zeroing; too small is an error. Without it the stream grows its own, which it cannot
     * do during capture: call ffk_op_prepare() first. */
    void *workspace;
    size_t workspace_bytes;
    /* Which of the call's valid plans to use. They are listed best first; see ffk_op_explain(). */
    int32_t plan;

    /* An operation with experts takes one of these forms. All are read on the device.
     *
     *     given            x has          y has
     *     ids and weights  tokens rows    tokens rows: the weighted sums, in the order of the slots
     *     nothing          tokens rows    the same, with ids and weights from the router
     *     ids              tokens rows    tokens * slots rows, one for each id, unsummed
     *     counts           grouped rows   as many: expert 0's first, then expert 1's, and so on
     *
     * With ids, x may also have a row for each of them, unless a shared expert runs. Such rows are
     * numbered token * slots + slot. An id that names no expert here, such as -1, adds nothing to a
     * sum and gives an unsummed row of zeros; so do rows past the last group. A repeated id counts
     * twice. Only sums get the shared expert, may have a residual, and may be written over x. If y
     * is bf16, a GPU rounds each expert's output to bf16 before the sum. */
    const ffk_view *expert_ids;     /* [tokens, slots] of i32 or i64, with at most top_k slots. */
    const ffk_view *expert_weights; /* [tokens, slots] of a float type. */
    /* Optional: [1, any] of i32 or i64. An id then names this operation's expert map[id], in place
     * of id - first_expert, and none if it is past the map. It serves the router's ids too. */
    const ffk_view *expert_map;
    /* [1, experts] of i32 or i64. A negative count is 0, and groups end where the rows do. */
    const ffk_view *expert_counts;
} ffk_args;

/* Runs the operation. No tokens is a success that does nothing. Sums are at least f32, the same
 * call with the same plan gives the same bits, and one token's NaN never reaches another token. A
 * GPU run may be captured in a CUDA graph; if it was not prepared, it then uses ffk's own kernels
 * only.
 *
 * On a GPU any view of `args` may be in host memory:
 *
 *                an input may be reused                  y is ready
 *     pinned     when the stream has passed the call     when the stream has passed the call
 *     pageable   when the call returns                   when the call returns, so it waits
 *
 * Learn of the first with ffk_stream_poll(), ffk_stream_synchronize() or an event. A call with any
 * pageable view waits for its result, may read its pageable inputs at once rather than in the
 * stream's order, and is refused during capture. The stream keeps device copies of host views in
 * memory that it grows beside its workspace. Pinned views are used in place instead, which is
 * slower, by a run with the caller's workspace, and by a captured run larger than any before. */
FFK_API ffk_status ffk_run(const ffk_op *op, ffk_stream *stream, const ffk_args *args);

/* A workspace size that is enough for every plan of every call with at most `max_tokens` tokens.
 * Grouped rows count as tokens. Long batches run in chunks, so it has a ceiling. */
FFK_API ffk_status ffk_op_workspace_bytes(const ffk_op *op, int64_t max_tokens, size_t *bytes);

/* Does now all that runs of up to `max_tokens` tokens would do on first use: it opens cuBLASLt if
 * they need it, and grows the workspace of `stream`. Callers that bring their own workspace pass
 * NULL for the stream. Other threads may be running the operation. Not during capture. */
FFK_API ffk_status ffk_op_prepare(ffk_op *op, ffk_stream *stream, int64_t max_tokens);

typedef struct ffk_plan_info {
    size_t struct_size;
    int32_t plan_count;     /* ffk_args.plan may be 0 to plan_count - 1. */
    int32_t steps;          /* For each chunk. On a GPU a step is usually one launch. */
    int64_t chunk_tokens;   /* The batch runs in chunks of this many tokens. */
    size_t workspace_bytes; /* That this plan needs for this call. */
    char kernels[512];      /* The steps in order, joined by " + ". For people: it may change. */
    bool tuned;             /* Plan 0 is a tuned choice, and plan 1 is what it replaced. */
} ffk_plan_info;

/* What ffk_run() would do with `args` outside a capture. Data pointers may be NULL, which counts as
 * aligned, and are never read. It may open cuBLASLt, so not during capture. */
FFK_API ffk_status ffk_op_explain(const ffk_op *op, const ffk_args *args, ffk_plan_info *info);

/* ---- Stand-alone kernels --------------------------------------------------------------------- */
/* These need no workspace and may be captured. An output must not overlap an input. Every device
 * gives the same bits, except in ffk_normalize() and ffk_moe_route(), and that one NaN may stand
 * for another. */

/* y = float(weights) * scale in f32, rounded to nearest even. y has the shape of the weights and a
 * float type. Weights of a float type are converted. A bias is ignored. A zero point is subtracted
 * first. A global scale is applied in f32 to each separate scale, as the makers of those formats
 * do, and in a block format to each value. */
FFK_API ffk_status ffk_dequantize(ffk_stream *stream, const ffk_weights *weights,
                                  const ffk_view *y);

/* Rounds x, of a float type, to y, of the same shape and of quantization->type. The call also
 * writes the data of y->scales, which must be f32 without offsets, in blocks of
 * 1 x FFK_WHOLE (per token), 1 x group_size (per group) or FFK_WHOLE x FFK_WHOLE (static). */
FFK_API ffk_status ffk_quantize(ffk_stream *stream, const ffk_quantization *quantization,
                                const ffk_view *x, const ffk_view *y);

/* y = the norm of x, for several operations that share it. Both have one shape and a float type,
 * and a GPU's quantised weights take bf16 without a further launch. */
FFK_API ffk_status ffk_normalize(ffk_stream *stream, const ffk_rms_norm *norm, const ffk_view *x,
                                 const ffk_view *y);

/* Chooses experts from a router's logits: [tokens, experts] of a float type, with at most
 * FFK_MAX_EXPERTS. It writes ids, [tokens, top_k] of i32 or i64, and weights of the same shape and
 * a float type. `routing` may be NULL. Under softmax, a logit of NaN or +infinity makes its token's
 * weights NaN. */
FFK_API ffk_status ffk_moe_route(ffk_stream *stream, const ffk_routing *routing,
                                 const ffk_view *logits, const ffk_view *ids,
                                 const ffk_view *weights);

/* A workspace with which ffk_int8_gemv_tune() may choose cuBLASLt for a y of [m, n]; SIZE_MAX for
 * sizes that no y can have. */
FFK_API size_t ffk_int8_gemv_workspace_bytes(int64_t m, int64_t n);

/* The longest row whose int8 products cannot overflow int32. */
#define FFK_INT8_MAX_COLS 131071

typedef struct ffk_int8_gemv_args {
    size_t struct_size;
    const ffk_view *x;          /* int8 [m, k], with a scale per token or per tensor. */
    const ffk_weights *weights; /* int8 [n, k], with a scale per channel or per tensor; no bias. */
    const ffk_view *y;          /* [m, n] of a float type or FFK_TYPE_I32. */
    bool constant_weights;      /* The promise of FFK_STORAGE_BORROW_CONSTANT. */
    /* Optional, as in ffk_args. One below ffk_int8_gemv_workspace_bytes() goes unused. */
    void *workspace;
    size_t workspace_bytes;
} ffk_int8_gemv_args;

/* y = float(sum of x * weights in int32) * channel scale * token scale, multiplied in that order in
 * f32. An int32 output is truncated toward zero and saturates, and NaN becomes 0. Scales may be
 * negative. It is tuned for m from 1 to 4 and right for any m. */
FFK_API ffk_status ffk_int8_gemv(ffk_stream *stream, const ffk_int8_gemv_args *args);

/* ---- Tuning ---------------------------------------------------------------------------------- */
/* A context keeps the fastest plan for each kind of call that was tuned, and only these functions
 * change that. They are safe while other threads run, but none may be called during capture.
 *
 * A result for m tokens serves every call of more than m / 2 and at most m tokens, by any operation
 * of the context with the same shapes, types, options, strides and alignment. It becomes plan 0,
 * whose last bits may then differ, unless the operation is batch-invariant. Where it cannot run,
 * for want of workspace or of ffk_op_prepare(), the untuned plan does. Graphs keep their plans. */

typedef enum ffk_tune_source FFK_ENUM {
    FFK_TUNE_ONE_PLAN = 0, /* There is nothing to choose, as always on a CPU. */
    FFK_TUNE_MEASURED = 1,
    FFK_TUNE_KNOWN = 2 /* The context had the result already. */
} ffk_tune_source;

typedef struct ffk_tune_result {
    size_t struct_size;
    ffk_tune_source source;
    int32_t timed, rejected; /* Plans that were timed now, and those that failed or were wrong. */
    int64_t tokens;          /* Of the call or, if it runs in chunks, of one chunk. */
    /* Microseconds for that many tokens on cold weights, or 0 where there is no such plan. The last
     * is the best plan that leaves every product to cuBLASLt. */
    double best_us, runner_up_us, untuned_us, cublaslt_us;
    char kernels[512]; /* Of the best, as in ffk_plan_info. */
} ffk_tune_result;

/* Checks and times the plans of the call, and keeps the fastest. It waits for `stream`, and then
 * works on seeded activations in memory of its own, so data pointers in `args` may be NULL, which
 * counts as aligned. Copies of the weights take about 8 times the L2 cache meanwhile. Other work on
 * the card distorts the times. Experts are tuned for tokens that spread evenly over them, and the
 * result is theirs, though a router and a shared expert are tuned too. `result` may be NULL. */
FFK_API ffk_status ffk_op_tune(const ffk_op *op, ffk_stream *stream, const ffk_args *args,
                               ffk_tune_result *result);

/* The same for ffk_int8_gemv(). Of its data, only the weights and their scales are read. */
FFK_API ffk_status ffk_int8_gemv_tune(ffk_stream *stream, const ffk_int8_gemv_args *args,
                                      ffk_tune_result *result);

/* What became of the entries of a text. Those that were not taken are misses, not errors. */
typedef struct ffk_tuning_counts {
    size_t struct_size;
    int64_t taken;
    int64_t foreign; /* For another card, or other options of the context. */
    int64_t stale;   /* For another version of ffk's kernels or of cuBLASLt. */
    int64_t damaged;
} ffk_tuning_counts;

/* Writes the context's results as lines of text, without a final zero, and sets `bytes` to their
 * size. `text` may be NULL to learn it; too small a capacity is an error. Texts may be joined. */
FFK_API ffk_status ffk_tuning_export(const ffk_context *context, char *text, size_t capacity,
                                     size_t *bytes);

/* Adds results, in place of any for the same calls. A plan that is not valid for its call is never
 * run, whatever the text says. It may open cuBLASLt. `counts` may be NULL. */
FFK_API ffk_status ffk_tuning_import(ffk_context *context, const char *text, size_t bytes,
                                     ffk_tuning_counts *counts);

/* Imports a file. One that does not exist counts as empty. */
FFK_API ffk_status ffk_tuning_load(ffk_context *context, const char *path,
                                   ffk_tuning_counts *counts);

/* Merges the context's results into a file, atomically, and keeps its other intact entries. Any
 * number of processes may do so at once. A file that is no tuning cache is refused, and so is one
 * that would grow past 64 MiB. Either is left as it was. */
FFK_API ffk_status ffk_tuning_save(const ffk_context *context, const char *path);

#ifdef __cplusplus
}
#endif

#endif

/* libconvtune: float32 convolutions and whole ONNX networks on the CPU, each
 * convolution on the backend that a model expects to be fastest.
 *
 * - A function that can fail returns a status, and convtune_error() says why. It
 *   then changes none of its results.
 * - A handle is a small value. Threads may share one. Free it once, when no call
 *   is using it. A freed handle is an error, and freeing one or a zero does nothing.
 * - Nothing that you pass in is kept after the call returns.
 * - The library holds a Go runtime. It cannot be unloaded, does not load on musl,
 *   and cannot share a process with another Go library. In a child that is forked
 *   after it has loaded, every call fails with CONVTUNE_UNAVAILABLE.
 * - Install every signal handler of your program with SA_ONSTACK. One without it
 *   may run on a small stack of Go's, and overflow that. */
#ifndef CONVTUNE_H
#define CONVTUNE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    CONVTUNE_OK = 0,
    CONVTUNE_INVALID = 1,     /* a bad pointer, handle, shape, option or input */
    CONVTUNE_UNAVAILABLE = 2, /* a file or a server cannot be read, or is not supported */
    CONVTUNE_INTERNAL = 3,    /* a fault in convtune */
    CONVTUNE_CANCELLED = 4    /* by convtune_network_run_until's function */
} convtune_status;

/* Returns the message of this thread's last failure. It holds until the next one. */
const char *convtune_error(void);

typedef enum {
    CONVTUNE_CAUSE_OTHER = 0,
    CONVTUNE_CAUSE_INPUT = 1,       /* the network cannot take these inputs, but may take others */
    CONVTUNE_CAUSE_UNSUPPORTED = 2, /* the network uses what convtune lacks */
    CONVTUNE_CAUSE_MEMORY = 3       /* it would pass the limit, or what the process can get */
} convtune_cause;

/* Says more exactly than the status why this thread's last failure happened. */
convtune_cause convtune_error_cause(void);

/* ---- Shapes and options ---- */

/* One convolution: 2-D, or 1-D with h = 1. A batch, stride, dilation or group count of 0 means 1. */
typedef struct {
    int64_t n, c, h, w;       /* batch, input channels over all groups, input size */
    int64_t m, kh, kw;        /* output channels over all groups, kernel size */
    int64_t sh, sw, ph, pw;   /* stride, top and left padding */
    int64_t groups, dh, dw;   /* a dilation of 1 is dense */
    int64_t extra_b, extra_r; /* bottom padding less ph, right padding less pw */
    int64_t oph, opw;         /* output padding of a transposed layer */
    int64_t transposed;       /* 0 or 1 */
} convtune_shape;

/* Reads a shape as the command line does, such as "c=64,h=56,w=56,m=128,k=3,p=1". */
convtune_status convtune_shape_parse(const char *text, convtune_shape *shape);

/* Checks a shape, and gives the height and the width of its output. */
convtune_status convtune_shape_output(const convtune_shape *shape, int64_t *height, int64_t *width);

enum { CONVTUNE_NCHW = 0, CONVTUNE_NHWC = 1 };

enum {
    CONVTUNE_IDENTITY = 0,
    CONVTUNE_RELU = 1,
    CONVTUNE_CLAMP = 2,      /* from alpha to beta */
    CONVTUNE_LEAKY_RELU = 3, /* with the slope alpha */
    CONVTUNE_HARDSWISH = 4,
    CONVTUNE_SILU = 5,
    CONVTUNE_GELU = 6
};

/* Makes a tensor a range of the channels of a wider NHWC one, whose pixels have total
 * channels. Pass a pointer to the start of that one. Zeros mean that there are no others. */
typedef struct { int64_t first, total; } convtune_channels;

/* Ranks backends for a shape. A zero stands for the embedded model. */
typedef struct { uintptr_t id; } convtune_dispatcher;

/* Zeros are the defaults, and so is a null pointer to the whole. */
typedef struct {
    convtune_dispatcher dispatcher;
    const char *backend;      /* forces this one, in place of the dispatcher */
    int32_t threads;          /* for each run, at most; 0 means 1 */
    int32_t without_winograd; /* keeps to the direct algorithms, which round less */

    /* The rest is for a single convolution. */
    int32_t layout; /* of its input, output and residual */
    int32_t activation;
    float alpha, beta;
    convtune_channels input, output;
    convtune_channels residual; /* the default is the output's */

    /* For any call: the only backends that you have, such as "native,winograd" or "builtin". */
    const char *available_backends;

    /* For convtune_decide: such as "backward-data", "bfloat16" and "cuda". */
    const char *pass, *dtype, *device;

    /* For a network. */
    int64_t max_memory;  /* in bytes, for its weights and the tensors of one run; 0 means 4 GiB beside the weights */
    int64_t file_dtypes; /* 1 gives its tensors the dtypes that its file states */

    int64_t reserved[2]; /* must be zeros */
} convtune_options;

/* ---- Deciding ---- */

/* These read a model from `convtune export --format json`: in a file, or in memory. */
convtune_status convtune_dispatcher_load(const char *path, convtune_dispatcher *dispatcher);
convtune_status convtune_dispatcher_parse(const void *model, size_t size, convtune_dispatcher *dispatcher);

/* Copies what `convtune serve` knows, and keeps the copy fresh. The server must be up
 * now, but may go down later. The token may be null. */
convtune_status convtune_dispatcher_connect(const char *url, const char *token, convtune_dispatcher *dispatcher);

void convtune_dispatcher_free(convtune_dispatcher dispatcher);

typedef struct {
    char backend[72]; /* a configuration is named in full, as in gemm:mr=4:kc=64 */
    double time_us;   /* measured or estimated; 0 if unknown */
} convtune_choice;

/* Lists the backends that can run a shape, the fastest first. They are those of the
 * options' dispatcher, so they may be your own. It fills in at most capacity choices, and
 * sets count to how many. That is 0 if no backend of a model takes the shape. A name
 * that does not fit in a choice is CONVTUNE_INVALID, and is never cut short. */
convtune_status convtune_decide(const convtune_shape *shape, const convtune_options *options,
                                convtune_choice *ranking, size_t capacity, size_t *count);

/* ---- One convolution ---- */

typedef struct { uintptr_t id; } convtune_conv;

/* Picks the first built-in backend in the ranking, and packs the weights for it. In either layout
 * they are [m, c/groups, kh, kw], or [c, m/groups, kh, kw] if transposed. The bias is [m], or null. */
convtune_status convtune_conv_create(const convtune_shape *shape, const float *weights, const float *bias,
                                     const convtune_options *options, convtune_conv *conv);

/* Computes dst = activation(conv(src) + bias + residual), on the library's threads. The
 * residual may be null, or src or dst itself. Nothing else may overlap dst. Denormals count as zeros. */
convtune_status convtune_conv_run(convtune_conv conv, float *dst, const float *src, const float *residual);

/* Does one part of a run on the calling thread, so that your own pool can do the whole.
 * Run each part from 0 to parts-1 once, with the same tensors, at once or in any order. */
convtune_status convtune_conv_run_part(convtune_conv conv, int32_t part, float *dst, const float *src,
                                       const float *residual);

typedef struct {
    char backend[72];
    int32_t parts; /* several for each thread, or 1 if the layer is too small to share */
} convtune_conv_info;

convtune_status convtune_conv_describe(convtune_conv conv, convtune_conv_info *info);

void convtune_conv_free(convtune_conv conv);

/* ---- A whole network ---- */

typedef struct { uintptr_t id; } convtune_network;

/* Unless the options ask for file_dtypes, a network's tensors have only the first four. An input may
 * have either form. Floats of every width are computed in float32. */
enum {
    CONVTUNE_FLOAT32 = 0, /* for float16 and float64 too */
    CONVTUNE_INT64 = 1,   /* for every integer but uint8 */
    CONVTUNE_BOOL = 2,    /* one byte of 0 or 1 */
    CONVTUNE_UINT8 = 3,
    CONVTUNE_FLOAT16, CONVTUNE_FLOAT64,
    CONVTUNE_INT8, CONVTUNE_INT16, CONVTUNE_INT32, CONVTUNE_UINT16, CONVTUNE_UINT32, CONVTUNE_UINT64
};

enum { CONVTUNE_MAX_RANK = 16 };

typedef struct {
    const char *name; /* may be null in a network's only input */
    int32_t dtype, rank;
    int64_t shape[CONVTUNE_MAX_RANK];
    void *data; /* in row-major order */
} convtune_tensor;

/* These read an ONNX model: a file with any weights beside it, or all of one in memory. If it
 * uses what is not supported, the message names all of that. The options' dispatcher
 * may be freed afterwards, but one that is connected then stops refreshing. */
convtune_status convtune_network_load(const char *path, const convtune_options *options, convtune_network *network);
convtune_status convtune_network_parse(const void *model, size_t size, const convtune_options *options,
                                       convtune_network *network);

/* What the file says of a network's inputs and outputs. They have no data, and an open size is -1. */
typedef struct {
    const convtune_tensor *inputs, *outputs; /* these and their names hold until the network is freed */
    size_t input_count, output_count;
} convtune_network_info;

convtune_status convtune_network_describe(convtune_network network, convtune_network_info *info);

typedef struct { const char *key, *value; } convtune_property;

/* Lists the file's metadata_props, such as class labels. They hold until the network is freed. */
convtune_status convtune_network_metadata(convtune_network network, const convtune_property **properties, size_t *count);

/* Runs a network. The inputs go by name, in any order. It fills in all the outputs, in the file's
 * order, with the sizes that they turn out to have: free each with convtune_tensor_free, before or
 * after the network. The first run at each size plans for it. */
convtune_status convtune_network_run(convtune_network network, const convtune_tensor *inputs, size_t input_count,
                                     convtune_tensor *outputs, size_t output_count);

typedef int (*convtune_stop)(void *argument);

/* The same, but it fails with CONVTUNE_CANCELLED once stop(argument) is not 0. It calls that
 * on the calling thread: at the start, and then about every 50 ms, though not within a convolution. */
convtune_status convtune_network_run_until(convtune_network network, const convtune_tensor *inputs, size_t input_count,
                                           convtune_tensor *outputs, size_t output_count, convtune_stop stop,
                                           void *argument);

void convtune_tensor_free(convtune_tensor *output);

/* Also returns the network's memory to the system. */
void convtune_network_free(convtune_network network);

#ifdef __cplusplus
}
#endif

#endif

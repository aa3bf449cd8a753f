/* Makes a worker of your own C kernels, so that convtune can time them. It needs no
 * library, only C99 and POSIX. Include it first, as it asks for POSIX's clocks.
 *
 *     #include "convtune_worker.h"
 *
 *     static void direct(const convtune_problem *p, float *dst, const float *src) { ... }
 *
 *     int main(void) {
 *         convtune_backend backends[] = {{.name = "direct", .version = "1", .rule = "groups==1", .run = direct}};
 *         return convtune_serve(backends, 1);
 *     }
 *
 *     convtune tune --worker ./worker --backends direct
 *
 * convtune_serve keeps standard output for the protocol. What kernels print goes to standard error. */
#ifndef CONVTUNE_WORKER_H
#define CONVTUNE_WORKER_H

#if defined(__STRICT_ANSI__) && !defined(_POSIX_C_SOURCE)
#define _POSIX_C_SOURCE 200809L
#endif

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* One convolution to time. Its input is [n, c, h, w] and its output [n, m, oh, ow], or with
 * nhwc [n, h, w, c] and [n, oh, ow, m]. All tensors start on a 64-byte boundary. */
typedef struct {
    int64_t n, c, h, w, m, oh, ow;
    int64_t kh, kw, sh, sw, dh, dw, groups; /* kernel size, stride, dilation */
    int64_t ph, pw, pb, pr;                 /* padding at the top, left, bottom and right; the last two may be negative */
    int64_t transposed, oph, opw;           /* 0 or 1, and the output padding */
    int nhwc, threads;
    const float *weights; /* [m, c/groups, kh, kw], or [c, m/groups, kh, kw] if transposed */
    const float *bias;    /* [m] */
    void *state;          /* what this backend's prepare has left here */
} convtune_problem;

typedef struct {
    const char *name;    /* up to 64 letters, digits, '.', '_' and '-' */
    const char *version; /* change it with the kernel, and convtune times it again */
    const char *rule;    /* the shapes that it takes, such as "groups==1,kh<=7"; null for all */
    void (*run)(const convtune_problem *p, float *dst, const float *src);

    /* Optional: does the work that is needed once a layer, such as packing weights into
     * p->state. It returns null, or the reason why it refuses the problem. */
    const char *(*prepare)(convtune_problem *p);
    void (*release)(void *state); /* the default is free */
} convtune_backend;

/* The rest, but for convtune_serve at the end, is private. */

typedef struct {
    const convtune_backend *backends;
    size_t count;
    void **states;
    convtune_problem problem;
    float *src, *dst, *weights, *bias;
    char *request;
    FILE *replies;
} convtune_worker_;

/* The tuner writes no spaces, and no key twice. */
static inline const char *convtune_field_(const convtune_worker_ *w, const char *key) {
    char quoted[32];
    const int length = snprintf(quoted, sizeof quoted, "\"%s\":", key);
    const char *at = strstr(w->request, quoted);
    return at ? at + length : "";
}

static inline int64_t convtune_number_(const convtune_worker_ *w, const char *key) {
    return strtoll(convtune_field_(w, key), NULL, 10);
}

static inline int convtune_is_(const convtune_worker_ *w, const char *key, const char *text) {
    const char *value = convtune_field_(w, key);
    return value[0] == '"' && strncmp(value + 1, text, strlen(text)) == 0 && value[1 + strlen(text)] == '"';
}

static inline void convtune_quote_(convtune_worker_ *w, const char *text, size_t length) {
    fputc('"', w->replies);
    for (size_t i = 0; i < length; i++) {
        const unsigned char c = (unsigned char)text[i];
        fprintf(w->replies, c < ' ' || c == '"' || c == '\\' ? "\\u%04x" : "%c", c);
    }
    fputc('"', w->replies);
}

static inline void convtune_reply_(convtune_worker_ *w, const char *key, const char *text) {
    fprintf(w->replies, "\"%s\":", key);
    convtune_quote_(w, text ? text : "", text ? strlen(text) : 0);
}

static inline double convtune_ns_(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return 1e9 * (double)t.tv_sec + (double)t.tv_nsec;
}

/* Replaces a tensor with the protocol's sequence, from a term on. */
static inline int convtune_fill_(float **tensor, int64_t first, int64_t length) {
    void *memory = NULL;
    free(*tensor);
    *tensor = posix_memalign(&memory, 64, (size_t)length * sizeof(float)) == 0 ? (float *)memory : NULL;
    for (int64_t i = 0; *tensor && i < length; i++) {
        const int64_t k = (first + i) % 65521;
        (*tensor)[i] = (float)(k * k * k % 65521 - 32760) / 32768;
    }
    return *tensor != NULL;
}

static inline void convtune_release_(convtune_worker_ *w, size_t i) {
    if (w->states[i]) {
        (w->backends[i].release ? w->backends[i].release : free)(w->states[i]);
        w->states[i] = NULL;
    }
}

static inline void convtune_hello_(convtune_worker_ *w) {
    w->problem.nhwc = convtune_is_(w, "layout", "nhwc");
    w->problem.threads = (int)convtune_number_(w, "threads");
    fprintf(w->replies, "\"protocol\":1,\"backends\":[");
    for (size_t i = 0; i < w->count; i++) {
        fprintf(w->replies, i ? ",{" : "{");
        convtune_reply_(w, "name", w->backends[i].name);
        fputc(',', w->replies);
        convtune_reply_(w, "version", w->backends[i].version);
        fprintf(w->replies, ",\"rule\":[");
        for (const char *rule = w->backends[i].rule; rule && *rule;) {
            const size_t length = strcspn(rule, ",");
            convtune_quote_(w, rule, length);
            if (*(rule += length) && *++rule) {
                fputc(',', w->replies);
            }
        }
        fprintf(w->replies, "]}");
    }
    fputc(']', w->replies);
}

static inline void convtune_load_(convtune_worker_ *w) {
    convtune_problem *p = &w->problem;
    const int64_t seed = convtune_number_(w, "seed");
    for (size_t i = 0; i < w->count; i++) {
        convtune_release_(w, i);
    }
#define CONVTUNE_GET_(x, y) p->x = convtune_number_(w, #x), p->y = convtune_number_(w, #y)
    CONVTUNE_GET_(n, c), CONVTUNE_GET_(h, w), CONVTUNE_GET_(m, groups), CONVTUNE_GET_(oh, ow), CONVTUNE_GET_(kh, kw);
    CONVTUNE_GET_(sh, sw), CONVTUNE_GET_(dh, dw), CONVTUNE_GET_(ph, pw), CONVTUNE_GET_(pb, pr), CONVTUNE_GET_(oph, opw);
#undef CONVTUNE_GET_
    p->transposed = convtune_number_(w, "transposed");
    if (!convtune_fill_(&w->src, seed, p->n * p->c * p->h * p->w) ||
        !convtune_fill_(&w->weights, seed + 20000, p->m * (p->c / p->groups) * p->kh * p->kw) ||
        !convtune_fill_(&w->bias, seed + 40000, p->m) || !convtune_fill_(&w->dst, 0, p->n * p->m * p->oh * p->ow)) {
        convtune_reply_(w, "error", "out of memory");
    }
    p->weights = w->weights;
    p->bias = w->bias;
}

static inline void convtune_prepare_(convtune_worker_ *w, size_t i) {
    convtune_release_(w, i);
    convtune_problem p = w->problem;
    const double start = convtune_ns_(CLOCK_MONOTONIC);
    const char *refusal = w->backends[i].prepare ? w->backends[i].prepare(&p) : NULL;
    const double ns = convtune_ns_(CLOCK_MONOTONIC) - start;
    w->states[i] = p.state;
    if (refusal) {
        convtune_reply_(w, "unsupported", refusal);
    } else {
        fprintf(w->replies, "\"ns\":%.0f", ns);
    }
}

/* Sets the sampled outputs to NaN, so that a kernel cannot pass on another's results, or prints them. */
static inline void convtune_sample_(convtune_worker_ *w, int print) {
    const char *at = convtune_field_(w, "sample");
    for (char *end; (*at == '[' || *at == ',') && at[1] != ']'; at = end) {
        float *value = &w->dst[strtoll(at + 1, &end, 10)];
        uint32_t bits; /* -ffast-math would take isfinite for granted */
        memcpy(&bits, value, sizeof bits);
        if (print) {
            fprintf(w->replies, *at == '[' ? ",\"values\":[" : ",");
            fprintf(w->replies, (bits >> 23 & 0xff) == 0xff ? "null" : "%.9g", (double)*value);
            fprintf(w->replies, "%s", *end == ']' ? "]" : "");
        } else {
            memset(value, 0xff, sizeof *value);
        }
    }
}

static inline void convtune_run_(convtune_worker_ *w, size_t i) {
    convtune_problem p = w->problem;
    const int64_t count = convtune_number_(w, "count");
    p.state = w->states[i];
    convtune_sample_(w, 0);
    const double cpu = convtune_ns_(CLOCK_PROCESS_CPUTIME_ID), thread = convtune_ns_(CLOCK_THREAD_CPUTIME_ID);
    const double start = convtune_ns_(CLOCK_MONOTONIC);
    for (int64_t run = 0; run < count; run++) {
        w->backends[i].run(&p, w->dst, w->src);
    }
    const double ns = convtune_ns_(CLOCK_MONOTONIC) - start, thread_ns = convtune_ns_(CLOCK_THREAD_CPUTIME_ID) - thread;
    fprintf(w->replies, "\"ns\":%.0f,\"thread_ns\":%.0f,\"cpu_ns\":%.0f", ns, thread_ns, convtune_ns_(CLOCK_PROCESS_CPUTIME_ID) - cpu);
    convtune_sample_(w, 1);
}

static inline void convtune_answer_(convtune_worker_ *w) {
    size_t i = 0;
    while (i < w->count && !convtune_is_(w, "backend", w->backends[i].name)) {
        i++;
    }
    if (convtune_is_(w, "op", "hello")) {
        convtune_hello_(w);
    } else if (convtune_is_(w, "op", "load") && convtune_number_(w, "groups") > 0) {
        convtune_load_(w);
    } else if (convtune_is_(w, "op", "prepare") && i < w->count && w->dst) {
        convtune_prepare_(w, i);
    } else if (convtune_is_(w, "op", "run") && i < w->count && w->dst) {
        convtune_run_(w, i);
    } else {
        convtune_reply_(w, "error", "the request is not understood");
    }
}

/* Answers the tuner until standard input ends, and returns the status for main. */
static inline int convtune_serve(const convtune_backend *backends, size_t count) {
    convtune_worker_ w;
    size_t capacity = 0;
    memset(&w, 0, sizeof w);
    w.backends = backends, w.count = count, w.states = (void **)calloc(count + 1, sizeof(void *));
    w.replies = fdopen(dup(STDOUT_FILENO), "w");
    if (!w.states || !w.replies || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        return EXIT_FAILURE;
    }
    while (getline(&w.request, &capacity, stdin) > 0) {
        fputc('{', w.replies);
        convtune_answer_(&w);
        fputs("}\n", w.replies);
        fflush(w.replies);
    }
    for (size_t i = 0; i < count; i++) {
        convtune_release_(&w, i);
    }
    free(w.states), free(w.request), free(w.src), free(w.dst), free(w.weights), free(w.bias);
    fclose(w.replies);
    return EXIT_SUCCESS;
}

#endif

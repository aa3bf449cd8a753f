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
 * For anything but convolution, give each backend a convtune_operator and a check.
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

typedef struct {
    const char *name; /* not terminated */
    size_t length;
    int64_t value;
} convtune_value_;

/* What some backends compute, if that is not convolution. --operator chooses it by its name. */
typedef struct {
    const char *name;
    const char *fields; /* a shape's numbers with their ranges, such as "M=1..4096,N=1..4096,transposed=0..1" */
    const char *work;   /* about the operations in a call, such as "M*N"; null for the product of the fields that can't be 0 */
    const char *rule;   /* the valid shapes, such as "transposed==0 || M==N"; null for all */
} convtune_operator;

/* One convolution to time. Its input is [n, c, h, w] and its output [n, m, oh, ow], or with
 * nhwc [n, h, w, c] and [n, oh, ow, m]. All tensors start on a 64-byte boundary.
 * That of another operator has only threads, state, and what convtune_field and convtune_param give. */
typedef struct {
    int64_t n, c, h, w, m, oh, ow;
    int64_t kh, kw, sh, sw, dh, dw, groups; /* kernel size, stride, dilation */
    int64_t ph, pw, pb, pr;                 /* padding at the top, left, bottom and right; the last two may be negative */
    int64_t transposed, oph, opw;           /* 0 or 1, and the output padding */
    int nhwc, threads;
    const float *weights; /* [m, c/groups, kh, kw], or [c, m/groups, kh, kw] if transposed */
    const float *bias;    /* [m] */
    void *state;          /* what this backend's prepare has left here */
    const convtune_value_ *params_, *fields_; /* private */
} convtune_problem;

typedef struct {
    const char *name;    /* up to 64 letters, digits, '.', '_' and '-' */
    const char *version; /* change it with the kernel, and convtune times it again */
    const char *rule;    /* the shapes that it takes, such as "groups==1,cout%8==0 || kh==1"; null for all */
    void (*run)(const convtune_problem *p, float *dst, const float *src);

    /* Optional: does the work that is needed once a layer, such as packing weights into
     * p->state. It returns null, or the reason why it refuses the problem. */
    const char *(*prepare)(convtune_problem *p);
    void (*release)(void *state); /* the default is free */

    /* Optional: the values that convtune chooses from, such as "mr=2|4|8,kc=64|256". */
    const char *params;
    /* Optional: a run's working memory in bytes, such as "4*kc*pixels". Like the rule, it may name parameters. */
    const char *workspace;

    /* For another operator. Its prepare makes the inputs in p->state, and its run gets null for dst
     * and src. After the first run, check returns null, or what is wrong with the result. */
    const convtune_operator *op;
    const char *(*check)(const convtune_problem *p);
} convtune_backend;

static inline int64_t convtune_look_up_(const convtune_value_ *values, const char *name, const char *caller, const char *where) {
    const size_t length = strlen(name);
    for (const convtune_value_ *v = values; v && v->name; v++) {
        if (v->length == length && memcmp(v->name, name, length) == 0) {
            return v->value;
        }
    }
    fprintf(stderr, "%s: \"%s\" is not in %s\n", caller, name, where);
    exit(EXIT_FAILURE);
}

/* Returns the value of one of the backend's parameters, in a few nanoseconds. An unknown name ends
 * the worker. The p that prepare gets stays valid until release returns, so the state may keep it. */
static inline int64_t convtune_param(const convtune_problem *p, const char *name) {
    return convtune_look_up_(p->params_, name, "convtune_param", "this backend's .params");
}

/* Is like convtune_param for one of the operator's fields. */
static inline int64_t convtune_field(const convtune_problem *p, const char *name) {
    return convtune_look_up_(p->fields_, name, "convtune_field", "this operator's .fields");
}

/* The rest, but for convtune_serve at the end, is private. */

enum { CONVTUNE_PERIOD_ = 65521, CONVTUNE_MAX_PARAMS_ = 16, CONVTUNE_MAX_FIELDS_ = 32 };

/* A configuration that is prepared for the loaded shape. */
typedef struct convtune_plan_ {
    struct convtune_plan_ *next;
    char *name;
    const convtune_backend *backend;
    convtune_problem problem;
    convtune_value_ params[CONVTUNE_MAX_PARAMS_ + 1];
} convtune_plan_;

typedef struct {
    const convtune_backend *backends;
    size_t count;
    const convtune_operator *op; /* that hello chose */
    convtune_value_ fields[CONVTUNE_MAX_FIELDS_ + 1];
    convtune_plan_ *plans;
    convtune_problem problem;
    float *src, *dst, *weights, *bias;
    char *request;
    FILE *replies;
} convtune_worker_;

/* The tuner writes no spaces. Only the name of a parameter or a field can repeat a key, and it comes later. */
static inline const char *convtune_member_(const convtune_worker_ *w, const char *key) {
    char quoted[32];
    const int length = snprintf(quoted, sizeof quoted, "\"%s\":", key);
    const char *at = strstr(w->request, quoted);
    return at ? at + length : "";
}

static inline int64_t convtune_number_(const convtune_worker_ *w, const char *key) {
    return strtoll(convtune_member_(w, key), NULL, 10);
}

static inline int convtune_is_(const convtune_worker_ *w, const char *key, const char *text) {
    const char *value = convtune_member_(w, key);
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
    static float terms[CONVTUNE_PERIOD_];
    static int64_t known;
    void *memory = NULL;
    for (; known < CONVTUNE_PERIOD_; known++) {
        terms[known] = (float)(known * known * known % CONVTUNE_PERIOD_ - 32760) / 32768;
    }
    free(*tensor);
    *tensor = posix_memalign(&memory, 64, (size_t)length * sizeof(float)) == 0 ? (float *)memory : NULL;
    for (int64_t i = 0, count; *tensor && i < length; i += count) {
        const int64_t k = (first + i) % CONVTUNE_PERIOD_;
        count = CONVTUNE_PERIOD_ - k < length - i ? CONVTUNE_PERIOD_ - k : length - i;
        memcpy(*tensor + i, terms + k, (size_t)count * sizeof(float));
    }
    return *tensor != NULL;
}

/* Releases a plan, and takes it out of its list. */
static inline void convtune_release_(convtune_plan_ **link) {
    convtune_plan_ *plan = *link;
    if (plan->problem.state) {
        (plan->backend->release ? plan->backend->release : free)(plan->problem.state);
    }
    *link = plan->next;
    free(plan->name), free(plan);
}

static inline void convtune_release_all_(convtune_worker_ *w) {
    while (w->plans) {
        convtune_release_(&w->plans);
    }
}

static inline int convtune_offers_(const convtune_worker_ *w, const convtune_backend *b) {
    return b->op && w->op ? strcmp(b->op->name, w->op->name) == 0 : b->op == w->op;
}

/* Returns the length of a rule's first condition, which a comma outside brackets ends. */
static inline size_t convtune_condition_(const char *rule) {
    size_t length = 0;
    for (int depth = 0; rule[length] && (rule[length] != ',' || depth > 0); length++) {
        depth += (rule[length] == '(') - (rule[length] == ')');
    }
    return length;
}

static inline void convtune_rule_(convtune_worker_ *w, const char *rule) {
    fprintf(w->replies, ",\"rule\":[");
    while (rule && *rule) {
        const size_t length = convtune_condition_(rule);
        convtune_quote_(w, rule, length);
        if (*(rule += length) && *++rule) {
            fputc(',', w->replies);
        }
    }
    fputc(']', w->replies);
}

/* Declares the operator that is asked for, or else the first backend's, so that the tuner can name it. */
static inline void convtune_declare_(convtune_worker_ *w) {
    for (size_t i = 0; i < w->count; i++) {
        const convtune_operator *op = w->backends[i].op;
        if (i == 0 || convtune_is_(w, "operator", op && op->name ? op->name : "conv")) {
            w->op = op;
        }
    }
    if (w->op) {
        convtune_reply_(w, "operator", w->op->name);
        fputc(',', w->replies);
        convtune_reply_(w, "fields", w->op->fields);
        fputc(',', w->replies);
        convtune_reply_(w, "work", w->op->work);
        convtune_rule_(w, w->op->rule);
        fputc(',', w->replies);
    }
}

static inline void convtune_hello_(convtune_worker_ *w) {
    w->problem.nhwc = convtune_is_(w, "layout", "nhwc");
    w->problem.threads = (int)convtune_number_(w, "threads");
    for (const convtune_backend *b = w->backends; b < w->backends + w->count; b++) {
        if (b->op && (!b->op->name || !*b->op->name || strcmp(b->op->name, "conv") == 0 || !b->check)) {
            convtune_reply_(w, "error", "a backend with an .op needs a .check, and the operator a .name other than conv");
            return;
        }
    }
    convtune_declare_(w);
    fprintf(w->replies, "\"protocol\":1,\"backends\":[");
    for (size_t i = 0, offered = 0; i < w->count; i++) {
        if (!convtune_offers_(w, &w->backends[i])) {
            continue;
        }
        fprintf(w->replies, offered++ ? ",{" : "{");
        convtune_reply_(w, "name", w->backends[i].name);
        fputc(',', w->replies);
        convtune_reply_(w, "version", w->backends[i].version);
        fputc(',', w->replies);
        convtune_reply_(w, "params", w->backends[i].params);
        if (w->backends[i].workspace && *w->backends[i].workspace) {
            fputc(',', w->replies);
            convtune_reply_(w, "workspace", w->backends[i].workspace);
        }
        convtune_rule_(w, w->backends[i].rule);
        fputc('}', w->replies);
    }
    fputc(']', w->replies);
}

/* Pairs the request's values with the names in the declaration, which the tuner has checked. */
static inline void convtune_load_fields_(convtune_worker_ *w) {
    const char *name = w->op->fields, *at = convtune_member_(w, "values");
    char *end;
    convtune_release_all_(w);
    for (convtune_value_ *v = w->fields; v < w->fields + CONVTUNE_MAX_FIELDS_ && *name && (*at == '[' || *at == ','); v++, at = end) {
        v->name = name += strspn(name, ", \t\n"), v->length = strcspn(name, "="), v->value = strtoll(at + 1, &end, 10);
        while (v->length && strchr(" \t\n", name[v->length - 1])) {
            v->length--;
        }
        name += strcspn(name, ",");
    }
    w->problem.fields_ = w->fields;
}

static inline void convtune_load_(convtune_worker_ *w) {
    convtune_problem *p = &w->problem;
    const int64_t seed = convtune_number_(w, "seed");
    convtune_release_all_(w);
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

/* Returns a plan with the backend and the values of a name such as gemm:mr=4:kc=64, or null. */
static inline convtune_plan_ *convtune_configure_(const convtune_worker_ *w, const char *name, size_t length) {
    const size_t bare = strcspn(name, ":\"");
    const convtune_backend *b = w->backends, *end = b + w->count;
    while (b < end && (strncmp(b->name, name, bare) != 0 || b->name[bare] || !convtune_offers_(w, b))) {
        b++;
    }
    convtune_plan_ *plan = b < end ? (convtune_plan_ *)calloc(1, sizeof *plan) : NULL;
    if (!plan || !(plan->name = strndup(name, length))) {
        free(plan);
        return NULL;
    }
    plan->backend = b;
    char *at = plan->name + bare, *equals;
    for (convtune_value_ *v = plan->params; v < plan->params + CONVTUNE_MAX_PARAMS_ && (equals = strchr(at, '=')); v++) {
        v->name = at + 1, v->length = (size_t)(equals - v->name), v->value = strtoll(equals + 1, &at, 10);
    }
    return plan;
}

static inline void convtune_prepare_(convtune_worker_ *w, convtune_plan_ *plan) {
    convtune_problem given = w->problem;
    given.params_ = plan->params;
    plan->problem = given;
    const double start = convtune_ns_(CLOCK_MONOTONIC);
    const char *refusal = plan->backend->prepare ? plan->backend->prepare(&plan->problem) : NULL;
    const double ns = convtune_ns_(CLOCK_MONOTONIC) - start;
    given.state = plan->problem.state; /* nothing else that prepare changes is kept */
    plan->problem = given;
    plan->next = w->plans, w->plans = plan;
    if (refusal) {
        convtune_reply_(w, "unsupported", refusal);
    } else {
        fprintf(w->replies, "\"ns\":%.0f", ns);
    }
}

/* Sets the sampled outputs to NaN, so that a kernel cannot pass on another's results, or prints them. */
static inline void convtune_sample_(convtune_worker_ *w, int print) {
    const char *at = convtune_member_(w, "sample");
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

static inline void convtune_run_(convtune_worker_ *w, const convtune_plan_ *plan) {
    const int64_t count = convtune_number_(w, "count");
    convtune_sample_(w, 0);
    const double cpu = convtune_ns_(CLOCK_PROCESS_CPUTIME_ID), thread = convtune_ns_(CLOCK_THREAD_CPUTIME_ID);
    const double start = convtune_ns_(CLOCK_MONOTONIC);
    for (int64_t run = 0; run < count; run++) {
        plan->backend->run(&plan->problem, w->dst, w->src);
    }
    const double ns = convtune_ns_(CLOCK_MONOTONIC) - start, thread_ns = convtune_ns_(CLOCK_THREAD_CPUTIME_ID) - thread;
    fprintf(w->replies, "\"ns\":%.0f,\"thread_ns\":%.0f,\"cpu_ns\":%.0f", ns, thread_ns, convtune_ns_(CLOCK_PROCESS_CPUTIME_ID) - cpu);
    convtune_sample_(w, 1);
    const char *wrong = w->op && *convtune_member_(w, "check") == 't' ? plan->backend->check(&plan->problem) : NULL;
    if (wrong) {
        fputc(',', w->replies);
        convtune_reply_(w, "wrong", *wrong ? wrong : "its check failed");
    }
}

static inline void convtune_answer_(convtune_worker_ *w) {
    const char *name = convtune_member_(w, "backend");
    const size_t length = *name ? strcspn(++name, "\"") : 0;
    convtune_plan_ *plan, **prepared = &w->plans;
    while (*prepared && (strncmp((*prepared)->name, name, length) != 0 || (*prepared)->name[length])) {
        prepared = &(*prepared)->next;
    }
    if (convtune_is_(w, "op", "hello")) {
        convtune_hello_(w);
    } else if (convtune_is_(w, "op", "load") && w->op) {
        convtune_load_fields_(w);
    } else if (convtune_is_(w, "op", "load") && convtune_number_(w, "groups") > 0) {
        convtune_load_(w);
    } else if (convtune_is_(w, "op", "prepare") && (w->dst || w->problem.fields_) && (plan = convtune_configure_(w, name, length))) {
        if (*prepared) {
            convtune_release_(prepared);
        }
        convtune_prepare_(w, plan);
    } else if (convtune_is_(w, "op", "run") && *prepared) {
        convtune_run_(w, *prepared);
    } else {
        convtune_reply_(w, "error", "the request is not understood");
    }
}

/* Answers the tuner until standard input ends, and returns the status for main. */
static inline int convtune_serve(const convtune_backend *backends, size_t count) {
    convtune_worker_ w;
    size_t capacity = 0;
    memset(&w, 0, sizeof w);
    w.backends = backends, w.count = count;
    w.replies = fdopen(dup(STDOUT_FILENO), "w");
    if (!w.replies || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
        return EXIT_FAILURE;
    }
    while (getline(&w.request, &capacity, stdin) > 0) {
        fputc('{', w.replies);
        convtune_answer_(&w);
        fputs("}\n", w.replies);
        fflush(w.replies);
    }
    convtune_release_all_(&w);
    free(w.request), free(w.src), free(w.dst), free(w.weights), free(w.bias);
    fclose(w.replies);
    return EXIT_SUCCESS;
}

#endif

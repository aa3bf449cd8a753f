/* The library's entry points. They are in C since a forked child must not enter Go:
 * it has none of the threads that Go's runtime would wait for. */
#include <pthread.h>
#include <string.h>

#include "_cgo_export.h"

/* Thread-local variables would share the loader's small static block with Go's, and dlopen would fail. */
static pthread_key_t last_error, last_cause;
static int forked;

static void note_fork(void) { forked = 1; }

__attribute__((constructor)) static void start(void) {
    pthread_key_create(&last_error, free);
    pthread_key_create(&last_cause, NULL);
    pthread_atfork(NULL, NULL, note_fork);
}

void set_error(const char *message, convtune_cause cause) {
    free(pthread_getspecific(last_error));
    pthread_setspecific(last_error, strdup(message));
    pthread_setspecific(last_cause, (void *)(uintptr_t)cause);
}

const char *convtune_error(void) {
    const char *message = pthread_getspecific(last_error);
    return message ? message : "";
}

convtune_cause convtune_error_cause(void) { return (convtune_cause)(uintptr_t)pthread_getspecific(last_cause); }

int call_stop(convtune_stop stop, uintptr_t argument) { return stop((void *)argument); }

static convtune_status refuse_child(void) {
    set_error("the process was forked after convtune was loaded; load it after the fork, or start children with spawn",
              CONVTUNE_CAUSE_OTHER);
    return CONVTUNE_UNAVAILABLE;
}

#define ENTRY(name, parameters, ...) \
    convtune_status convtune_##name parameters { return forked ? refuse_child() : go_##name(__VA_ARGS__); }

#define FREE(kind) \
    void convtune_##kind##_free(convtune_##kind handle) { if (!forked) go_##kind##_free(handle); }

ENTRY(shape_parse, (const char *text, convtune_shape *s), text, s)
ENTRY(shape_output, (const convtune_shape *s, int64_t *height, int64_t *width), s, height, width)

ENTRY(dispatcher_load, (const char *path, convtune_dispatcher *d), path, d)
ENTRY(dispatcher_parse, (const void *model, size_t size, convtune_dispatcher *d), model, size, d)
ENTRY(dispatcher_connect, (const char *url, const char *token, convtune_dispatcher *d), url, token, d)
ENTRY(decide, (const convtune_shape *s, const convtune_options *o, convtune_choice *ranking, size_t capacity, size_t *count),
      s, o, ranking, capacity, count)
FREE(dispatcher)

ENTRY(conv_create, (const convtune_shape *s, const float *weights, const float *bias, const convtune_options *o, convtune_conv *c),
      s, weights, bias, o, c)
ENTRY(conv_run, (convtune_conv c, float *dst, const float *src, const float *residual), c, dst, src, residual)
ENTRY(conv_run_part, (convtune_conv c, int32_t part, float *dst, const float *src, const float *residual),
      c, part, dst, src, residual)
ENTRY(conv_describe, (convtune_conv c, convtune_conv_info *info), c, info)
FREE(conv)

ENTRY(network_load, (const char *path, const convtune_options *o, convtune_network *n), path, o, n)
ENTRY(network_parse, (const void *model, size_t size, const convtune_options *o, convtune_network *n), model, size, o, n)
ENTRY(network_describe, (convtune_network n, convtune_network_info *info), n, info)
ENTRY(network_metadata, (convtune_network n, const convtune_property **properties, size_t *count), n, properties, count)
ENTRY(network_run_until,
      (convtune_network n, const convtune_tensor *in, size_t in_count, convtune_tensor *out, size_t out_count,
       convtune_stop stop, void *argument),
      n, in, in_count, out, out_count, stop, (uintptr_t)argument)
FREE(network)

convtune_status convtune_network_run(convtune_network n, const convtune_tensor *in, size_t in_count,
                                     convtune_tensor *out, size_t out_count) {
    return convtune_network_run_until(n, in, in_count, out, out_count, NULL, NULL);
}

void convtune_tensor_free(convtune_tensor *output) {
    if (output && output->data) {
        if (!forked) go_elements_free(output->data);
        output->data = NULL;
    }
}

ENTRY(part_new, (const char *json, const convtune_tensor *c, const convtune_options *o, convtune_part *p), json, c, o, p)
FREE(part)

struct job {
    convtune_part part;
    const convtune_tensor *in, *out;
    convtune_layer *layers;
    pthread_t caller;
    convtune_status status;
    _Atomic uint32_t done;
};

static void share(void *argument) {
    struct job *job = argument;
    if (pthread_equal(pthread_self(), job->caller)) {
        job->status = go_part_run(job->part, job->in, job->out, job->layers, 1);
        job->done = 1;
    } else {
        go_part_help((void *)&job->done);
    }
}

convtune_status convtune_part_run(convtune_part p, const convtune_tensor *in, const convtune_tensor *out,
                                  convtune_layer *layers, gomp_parallel parallel) {
    if (forked) return refuse_child();
    if (!parallel) return go_part_run(p, in, out, layers, 0);
    struct job job = {p, in, out, layers, pthread_self(), CONVTUNE_OK, 0};
    parallel(share, &job, 0, 0); /* the whole team, as a smaller one would end the other threads */
    return job.status;
}

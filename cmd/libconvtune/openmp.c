/* Runs a convolution on an OpenMP runtime's threads, for the Python package alone. PyTorch's
 * threads spin between its operators, so any others would have to fight them for the cores. */
#include <stdatomic.h>

#include "convtune.h"

typedef void gomp_parallel(void (*work)(void *), void *job, unsigned threads, unsigned flags);

enum { MAX_SHARES = 64 };

struct job {
    convtune_conv conv;
    float *dst;
    const float *src, *residual;
    int32_t parts, shares;
    atomic_int arrived, failed;
    atomic_int *taken; /* of each share's parts */
};

/* Does one share of adjacent parts, and then any that slower threads have left. */
static void work(void *argument) {
    struct job *job = argument;
    for (int own = job->arrived++, i = 0; i < job->shares; i++) {
        const int share = (own + i) % job->shares;
        const int first = share * job->parts / job->shares, end = (share + 1) * job->parts / job->shares;
        for (int part; (part = first + job->taken[share]++) < end;) {
            if (convtune_conv_run_part(job->conv, part, job->dst, job->src, job->residual) != CONVTUNE_OK) {
                job->failed = 1;
            }
        }
    }
}

convtune_status convtune_conv_run_openmp(convtune_conv conv, float *dst, const float *src, const float *residual,
                                         int32_t parts, int32_t threads, gomp_parallel *parallel) {
    if (parts > 1 && parallel) {
        atomic_int taken[MAX_SHARES] = {0};
        struct job job = {conv, dst, src, residual, parts, threads < MAX_SHARES ? threads : MAX_SHARES, 0, 0, taken};
        parallel(work, &job, 0, 0); /* the whole team, as a smaller one would end the other threads */
        if (!job.failed) {
            return CONVTUNE_OK;
        }
    }
    /* A part fails before it writes. Failing again gives this thread the message. */
    return convtune_conv_run(conv, dst, src, residual);
}

/* Offers two kernels of kernels.h through parameters: 420 configurations of gemm, and 90 of direct.
 *
 *     cc -O3 -march=native -ffp-contract=fast -I cmd/libconvtune examples/params/worker.c -o worker
 *     convtune tune --worker ./worker --backends gemm,direct --max-backends 4 */
#include "convtune_worker.h"

#include "kernels.h"

static const char *make_plan(convtune_problem *p, i64 a, i64 b, i64 block, i64 workspace) {
    if (p->nhwc) return "it takes only NCHW";
    const i64 packed = UP(4 * UP(p->m, block) * p->c * p->kh * p->kw, 64);
    plan *s = p->state = aligned_alloc(64, 64 + packed + UP(workspace, 64));
    if (!s) return "its weights don't fit in memory";
    *s = (plan){a, b, (float *)s + 16, (float *)s + 16 + packed / 4};
    pack(p, s->packed, block);
    return NULL;
}

static const char *prepare_gemm(convtune_problem *p) {
    const i64 kc = convtune_param(p, "kc"), nc = convtune_param(p, "nc");
    return make_plan(p, kc, nc, convtune_param(p, "mr"), gemm_workspace(p, convtune_param(p, "nv"), kc, nc));
}

static const char *prepare_direct(convtune_problem *p) {
    return make_plan(p, convtune_param(p, "cb"), 0, 8 * convtune_param(p, "ob"), 0);
}

/* A tile's sides must be constants, so each tile is a function of its own. */
#define ROW(X, k, a) X(k, a, 1) X(k, a, 2) X(k, a, 3)
#define GEMMS(X) ROW(X, gemm, 2) ROW(X, gemm, 4) ROW(X, gemm, 6) ROW(X, gemm, 8)
#define PIXELS(X, a) ROW(X, direct, a) X(direct, a, 4) X(direct, a, 6)
#define DIRECTS(X) PIXELS(X, 1) PIXELS(X, 2) PIXELS(X, 4)
#define DEFINE(k, a, b) \
    static void k##_##a##_##b(const convtune_problem *p, float *dst, const float *src) { k(p, dst, src, a, b); }
#define ENTRY(k, a, b) [a][b] = k##_##a##_##b,
GEMMS(DEFINE)
DIRECTS(DEFINE)

typedef void kernel(const convtune_problem *p, float *dst, const float *src);

static void run_gemm(const convtune_problem *p, float *dst, const float *src) {
    static kernel *const tiles[][4] = {GEMMS(ENTRY)};
    tiles[convtune_param(p, "mr")][convtune_param(p, "nv")](p, dst, src);
}

static void run_direct(const convtune_problem *p, float *dst, const float *src) {
    static kernel *const tiles[][7] = {DIRECTS(ENTRY)};
    tiles[convtune_param(p, "ob")][convtune_param(p, "px")](p, dst, src);
}

int main(void) {
    const convtune_backend backends[] = {
        {.name = "gemm", .version = "1", .prepare = prepare_gemm, .run = run_gemm,
         .params = "mr=2|4|6|8,nv=1|2|3,kc=32|64|128|256|512,nc=24|48|96|192|384|768|1536",
         .rule = "groups==1,transposed==0",
         .workspace = "4 * min(kc, c*taps) * ((min(nc, pixels) + 8*nv - 1) / (8*nv) * (8*nv))"},
        {.name = "direct", .version = "1", .prepare = prepare_direct, .run = run_direct,
         .params = "ob=1|2|4,px=1|2|3|4|6,cb=8|16|32|64|256|4096",
         .rule = "groups==1,transposed==0,cout%8==0 || kh==1"},
    };
    return convtune_serve(backends, 2);
}

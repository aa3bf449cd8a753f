/* Offers two kernels of its own to the tuner; see docs/workers.md.
 *
 *     cc -O3 -I lib examples/c/worker.c -o worker
 *     convtune tune --worker ./worker --backends dots,rows --budget 20s --bounds macs=..1e7 */
#include "convtune_worker.h"

/* The kernels are for NCHW, without groups, padding or dilation. */
static const char rule[] = "transposed==0,groups==1,ph==0,pw==0,pb==0,pr==0,dh==1,dw==1";

static const char *check_layout(convtune_problem *p) { return p->nhwc ? "it takes only NCHW" : NULL; }

/* Takes a dot product for each output. */
static void dots(const convtune_problem *p, float *dst, const float *src) {
    for (int64_t plane = 0; plane < p->n * p->m; plane++) {
        for (int64_t pixel = 0; pixel < p->oh * p->ow; pixel++) {
            const float *weight = p->weights + plane % p->m * p->c * p->kh * p->kw;
            const float *corner = src + (plane / p->m * p->c * p->h + pixel / p->ow * p->sh) * p->w + pixel % p->ow * p->sw;
            float sum = p->bias[plane % p->m];
            for (int64_t c = 0; c < p->c; c++)
                for (int64_t y = 0; y < p->kh; y++)
                    for (int64_t x = 0; x < p->kw; x++) sum += *weight++ * corner[(c * p->h + y) * p->w + x];
            *dst++ = sum;
        }
    }
}

/* Adds each weight's share to a band of output rows, whose height convtune chooses. */
static void rows(const convtune_problem *p, float *dst, const float *src) {
    const int64_t taps = p->kh * p->kw, band = convtune_param(p, "band");
    for (int64_t plane = 0; plane < p->n * p->m; plane++, dst += p->oh * p->ow) {
        for (int64_t pixel = 0; pixel < p->oh * p->ow; pixel++) dst[pixel] = p->bias[plane % p->m];
        for (int64_t top = 0; top < p->oh; top += band)
            for (int64_t i = 0; i < p->c * taps; i++) {
                const float weight = p->weights[plane % p->m * p->c * taps + i];
                const float *corner = src + ((plane / p->m * p->c + i / taps) * p->h + i % taps / p->kw) * p->w + i % p->kw;
                for (int64_t y = top; y < top + band && y < p->oh; y++)
                    for (int64_t x = 0; x < p->ow; x++) dst[y * p->ow + x] += weight * corner[y * p->sh * p->w + x * p->sw];
            }
    }
}

int main(void) {
    const convtune_backend backends[] = {
        {.name = "dots", .version = "1", .rule = rule, .run = dots, .prepare = check_layout},
        {.name = "rows", .version = "1", .rule = rule, .run = rows, .prepare = check_layout, .params = "band=4|16|64"},
    };
    return convtune_serve(backends, 2);
}

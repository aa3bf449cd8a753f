/* A worker for one output, which is right only if each configuration keeps its own values. Its argument is the rule. */
#include "convtune_worker.h"

typedef struct {
    const convtune_problem *p;
    int64_t a;
} kept;

static const char *prepare(convtune_problem *p) {
    kept *k = p->state = malloc(sizeof *k);
    *k = (kept){p, convtune_param(p, "a")};
    return k->a == 3 && convtune_param(p, "ba") ? "unreachable" : NULL;
}

static void sum(const convtune_problem *p, float *dst, const float *src) {
    const kept *k = p->state;
    *dst = *p->bias + (float)(convtune_param(p, "a") - k->a + convtune_param(p, "ab") + 7 * convtune_param(p, "b"));
    for (int64_t c = 0; c < p->c; c++) *dst += p->weights[c] * src[c];
}

static void release(void *state) {
    kept *k = state;
    if (convtune_param(k->p, "a") != k->a) abort();
    free(k);
}

int main(int argc, char **argv) {
    const convtune_backend backend = {"sum", "1", argv[argc - 1], sum, prepare, release, "a=1|2|3,ab=7,b=-1|5", "4*a*c", NULL, NULL};
    return convtune_serve(&backend, 1);
}

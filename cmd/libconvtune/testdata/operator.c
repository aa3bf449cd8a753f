/* A worker of two operators. Its fields have the names of the protocol's keys. */
#include "convtune_worker.h"

static const char *prepare(convtune_problem *p) {
    p->state = calloc(1, sizeof(int64_t));
    return convtune_field(p, "values") == 9 ? "nine" : NULL;
}

static void run(const convtune_problem *p, float *dst, const float *src) {
    (void)dst, (void)src;
    *(int64_t *)p->state = convtune_field(p, "values") * convtune_param(p, "by") + convtune_field(p, "op");
}

static const char *check(const convtune_problem *p) { return *(int64_t *)p->state < 0 ? "it is \"negative\"" : NULL; }

int main(void) {
    const convtune_operator line = {.name = "line", .fields = "values=0..9, op = -99..99,check=0..1", .work = "values+1", .rule = "max(op,check)!=50,op!=51"};
    const convtune_operator other = {.name = "other", .fields = "n=1..2"};
    const convtune_backend backends[] = {
        {.name = "f", .op = &other, .run = run, .check = check},
        {.name = "f", .op = &line, .params = "by=2", .rule = "check==0", .prepare = prepare, .run = run, .check = check},
    };
    return convtune_serve(backends, 2);
}

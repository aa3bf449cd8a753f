/* Runs the compiled parts of a PyTorch graph. This is for the Python package alone, and may change in any release. */
#ifndef CONVTUNE_PYTORCH_H
#define CONVTUNE_PYTORCH_H

#include "convtune.h"

/* A graph of ONNX's operators, whose layers have numbers for names. */
typedef struct { uintptr_t id; } convtune_part;

typedef struct {
    convtune_shape shape;
    char backend[72];
} convtune_layer;

typedef void (*gomp_parallel)(void (*work)(void *), void *job, unsigned threads, unsigned flags);

/* The JSON has a Graph without constants, the names of the Constants, which are copied, and Answers: the backends
 * of some shapes, whatever the options' dispatcher says. */
convtune_status convtune_part_new(const char *json, const convtune_tensor *constants, const convtune_options *options,
                                  convtune_part *part);

/* Writes into the outputs, on OpenMP's threads. Both lists are in the graph's order. If layers is
 * not null, each layer that ran is described at its number. With no parallel, Go's threads run it. */
convtune_status convtune_part_run(convtune_part part, const convtune_tensor *inputs, const convtune_tensor *outputs,
                                  convtune_layer *layers, gomp_parallel parallel);

void convtune_part_free(convtune_part part);

#endif

/* Runs a fused convolution on its own threads, and then any ONNX network; see docs/library.md.
 *
 *     make lib
 *     cc -fopenmp -I lib examples/c/run.c -L lib -lconvtune -Wl,-rpath,"$PWD/lib" -o run
 *     ./run [NETWORK.onnx [MODEL.json]] */
#include <stdio.h>
#include <stdlib.h>

#include "convtune.h"

static void check(convtune_status status) {
    if (status != CONVTUNE_OK) {
        fprintf(stderr, "%s\n", convtune_error());
        exit(EXIT_FAILURE);
    }
}

static float *filled(int64_t length, float value) {
    float *tensor = malloc((size_t)length * sizeof *tensor);
    for (int64_t i = 0; tensor && i < length; i++) tensor[i] = value;
    return tensor;
}

/* The end of a ResNet block: dst = ReLU6(conv(src) + src). */
static void run_layer(convtune_dispatcher dispatcher) {
    const convtune_shape shape = {.c = 64, .h = 56, .w = 56, .m = 64, .kh = 3, .kw = 3, .ph = 1, .pw = 1};
    const convtune_options options = {
        .dispatcher = dispatcher, .threads = 2, .layout = CONVTUNE_NHWC, .activation = CONVTUNE_CLAMP, .alpha = 0, .beta = 6,
    };
    const int64_t length = 56 * 56 * 64;
    float *weights = filled(64 * 64 * 9, 1.0f / 64), *src = filled(length, 1), *dst = filled(length, 0);

    convtune_conv conv;
    convtune_conv_info info;
    check(convtune_conv_create(&shape, weights, NULL, &options, &conv));
    check(convtune_conv_describe(conv, &info));
#pragma omp parallel for
    for (int32_t part = 0; part < info.parts; part++) check(convtune_conv_run_part(conv, part, dst, src, src));
    printf("%s gives %.2f in the middle, and %.2f in the last corner\n", info.backend, dst[length / 2 + 28 * 64], dst[length - 1]);

    convtune_conv_free(conv);
    free(weights), free(src), free(dst);
}

/* Runs a network with one float input and one float output on ones, with 1 for any open size. */
static void run_network(const char *path, convtune_dispatcher dispatcher) {
    const convtune_options options = {.dispatcher = dispatcher, .threads = 2};
    convtune_network network;
    convtune_network_info info;
    check(convtune_network_load(path, &options, &network));
    check(convtune_network_describe(network, &info));

    convtune_tensor input = info.inputs[0], output;
    int64_t length = 1;
    for (int32_t axis = 0; axis < input.rank; axis++) length *= input.shape[axis] = llabs(input.shape[axis]);
    input.data = filled(length, 1);
    check(convtune_network_run(network, &input, 1, &output, 1));
    printf("%s has %d axes, and begins with %g\n", output.name, output.rank, *(float *)output.data);

    convtune_tensor_free(&output);
    convtune_network_free(network);
    free(input.data);
}

int main(int argc, char **argv) {
    convtune_dispatcher dispatcher = {0};
    if (argc > 2) check(convtune_dispatcher_load(argv[2], &dispatcher));
    run_layer(dispatcher);
    if (argc > 1) run_network(argv[1], dispatcher);
    convtune_dispatcher_free(dispatcher);
    return 0;
}

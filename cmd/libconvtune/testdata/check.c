/* Checks the library's results and errors. It takes the files that TestLibrary writes. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "convtune.h"

#define EXPECT(test) \
    if (!(test)) printf("line %d: %s (%s)\n", __LINE__, #test, convtune_error())
#define OK(call) EXPECT((call) == CONVTUNE_OK)
#define FAILS(call, status, text) EXPECT((call) == (status) && strstr(convtune_error(), text))

static void check_conv(void) {
    /* Two pixels of four channels. The layer reads the first two and writes the third. */
    float tensor[] = {1, 2, 0, 7, 3, -9, 0, 7}, weights[] = {10, 5}, bias[] = {0.5f}, residual[] = {100, 4};
    convtune_options options = {
        .layout = CONVTUNE_NHWC, .activation = CONVTUNE_LEAKY_RELU, .alpha = 0.5f, .backend = "native",
        .input = {0, 4}, .output = {2, 4}, .residual = {0, 1},
    };
    convtune_shape shape;
    convtune_conv conv = {0};
    convtune_conv_info info;
    int64_t height, width;
    OK(convtune_shape_parse("c=2,h=3,w=5,m=1,k=3,s=2,transposed=1,oph=1", &shape));
    EXPECT(convtune_shape_output(&shape, &height, &width) == CONVTUNE_OK && height == 8 && width == 11);
    FAILS(convtune_shape_parse("c=2,h=1,w=2,m=3,k=1,g=2", &shape), CONVTUNE_INVALID, "groups");
    OK(convtune_shape_parse("c=2,h=1,w=2,m=1,k=1", &shape));
    OK(convtune_conv_create(&shape, weights, bias, &options, &conv));
    OK(convtune_conv_run(conv, tensor, tensor, residual));
    EXPECT(tensor[2] == 120.5f && tensor[6] == -5.25f && tensor[7] == 7);
    EXPECT(convtune_conv_describe(conv, &info) == CONVTUNE_OK && info.parts == 1 && !strcmp(info.backend, "native"));

    FAILS(convtune_conv_run_part(conv, 1, tensor, tensor, NULL), CONVTUNE_INVALID, "part 1");
    FAILS(convtune_conv_run(conv, tensor + 1, tensor, NULL), CONVTUNE_INVALID, "overlap");
    FAILS(convtune_conv_run(conv, NULL, tensor, NULL), CONVTUNE_INVALID, "null");
    convtune_conv_free(conv);
    convtune_conv_free(conv);
    FAILS(convtune_conv_run(conv, tensor, tensor, NULL), CONVTUNE_INVALID, "freed");
    FAILS(convtune_conv_create(NULL, weights, NULL, NULL, &conv), CONVTUNE_INVALID, "null");
    options.backend = "winograd";
    FAILS(convtune_conv_create(&shape, weights, NULL, &options, &conv), CONVTUNE_INVALID, "winograd");
    options.activation = 99;
    FAILS(convtune_conv_create(&shape, weights, NULL, &options, &conv), CONVTUNE_INVALID, "activation 99");
    shape.c = -1;
    FAILS(convtune_conv_create(&shape, weights, NULL, NULL, &conv), CONVTUNE_INVALID, "c is -1");
}

static void check_dispatcher(void) {
    const convtune_shape shape = {.c = 8, .h = 8, .w = 8, .m = 8, .kh = 3, .kw = 3};
    convtune_options options = {0};
    convtune_choice ranking[2];
    size_t count;
    EXPECT(convtune_decide(&shape, NULL, ranking, 2, &count) == CONVTUNE_OK && count == 2 && ranking[0].time_us > 0);
    FAILS(convtune_dispatcher_load("missing.json", &options.dispatcher), CONVTUNE_UNAVAILABLE, "missing.json");
    FAILS(convtune_dispatcher_parse("{", 1, &options.dispatcher), CONVTUNE_UNAVAILABLE, "model");
    FAILS(convtune_dispatcher_connect("no URL", NULL, &options.dispatcher), CONVTUNE_UNAVAILABLE, "URL");
    OK(convtune_dispatcher_load("model.json", &options.dispatcher));
    EXPECT(convtune_decide(&shape, &options, ranking, 1, &count) == CONVTUNE_OK && count == 1 && !strcmp(ranking[0].backend, "mine"));
    convtune_dispatcher_free(options.dispatcher);
    FAILS(convtune_decide(&shape, &options, ranking, 1, &count), CONVTUNE_INVALID, "freed");

    /* The first name just fits, and the second is a byte longer. */
    OK(convtune_dispatcher_load("long.json", &options.dispatcher));
    FAILS(convtune_decide(&shape, &options, ranking, 2, &count), CONVTUNE_INVALID, "72 bytes");
    EXPECT(count == 1 && !strcmp(ranking[0].backend, "mine"));
    OK(convtune_decide(&shape, &options, ranking, 1, &count));
    EXPECT(strlen(ranking[0].backend) == 71 && !strcmp(ranking[0].backend + 66, ":mr=4"));
    convtune_dispatcher_free(options.dispatcher);
}

static void check_network(void) {
    float x[] = {1, 2, 3, 4};
    convtune_network network;
    convtune_network_info info;
    convtune_tensor input = {.name = "x", .rank = 3, .shape = {1, 2, 2}, .data = x}, output;
    FAILS(convtune_network_parse("\x08\x08", 2, NULL, &network), CONVTUNE_UNAVAILABLE, "no graph");
    FAILS(convtune_network_parse("", (size_t)-1, NULL, &network), CONVTUNE_INTERNAL, "fault"); /* a panic */
    OK(convtune_network_load("net.onnx", NULL, &network));
    EXPECT(convtune_network_describe(network, &info) == CONVTUNE_OK && info.input_count == 1 && info.inputs[0].shape[0] == -1);
    OK(convtune_network_run(network, &input, 1, &output, 1));
    EXPECT(!strcmp(output.name, "y") && output.rank == 3 && output.shape[2] == 2 && ((float *)output.data)[1] == 24);
    convtune_tensor_free(&output);
    FAILS(convtune_network_run(network, &input, 1, &output, 2), CONVTUNE_INVALID, "has 1");
    input.shape[1] = 1;
    FAILS(convtune_network_run(network, &input, 1, &output, 1), CONVTUNE_INVALID, "must be float32 of");
    EXPECT(convtune_error_cause() == CONVTUNE_CAUSE_INPUT);
    input.shape[1] = -1;
    FAILS(convtune_network_run(network, &input, 1, &output, 1), CONVTUNE_INVALID, "impossible");
    convtune_network_free(network);
}

static int is_set(void *flag) { return *(int *)flag; }

static void check_server(void) {
    int32_t narrow[] = {2147483647};
    int64_t wide[] = {7};
    convtune_tensor input = {.dtype = CONVTUNE_INT64, .rank = 1, .shape = {1}, .data = wide}, output;
    convtune_network network;
    const convtune_property *properties;
    size_t count;
    FAILS(convtune_network_load("magic.onnx", NULL, &network), CONVTUNE_UNAVAILABLE, "Magic");
    EXPECT(convtune_error_cause() == CONVTUNE_CAUSE_UNSUPPORTED);
    FAILS(convtune_network_load("missing.onnx", NULL, &network), CONVTUNE_UNAVAILABLE, "missing");
    EXPECT(convtune_error_cause() == CONVTUNE_CAUSE_OTHER);
    FAILS(convtune_network_load("net.onnx", &(convtune_options){.max_memory = 1}, &network), CONVTUNE_UNAVAILABLE, "limit");
    EXPECT(convtune_error_cause() == CONVTUNE_CAUSE_MEMORY);

    OK(convtune_network_load("int32.onnx", NULL, &network));
    OK(convtune_network_metadata(network, &properties, &count));
    EXPECT(count == 1 && !strcmp(properties->key, "labels") && !strcmp(properties->value, "cat"));
    FAILS(convtune_network_run_until(network, &input, 1, &output, 1, is_set, &(int){1}), CONVTUNE_CANCELLED, "cancel");
    OK(convtune_network_run_until(network, &input, 1, &output, 1, is_set, &(int){0}));
    EXPECT(output.dtype == CONVTUNE_INT64 && *(int64_t *)output.data == -7);
    convtune_tensor_free(&output);
    convtune_network_free(network);

    input.dtype = CONVTUNE_INT32, input.data = narrow;
    OK(convtune_network_load("int32.onnx", &(convtune_options){.file_dtypes = 1}, &network));
    OK(convtune_network_run(network, &input, 1, &output, 1));
    EXPECT(output.dtype == CONVTUNE_INT32 && *(int32_t *)output.data == -2147483647);
    convtune_tensor_free(&output);
    convtune_network_free(network);
}

static void check_fork(void) {
    float x[] = {1, 2, 3, 4};
    convtune_network network;
    convtune_tensor input = {.rank = 3, .shape = {1, 2, 2}, .data = x}, output;
    convtune_conv conv;
    int status;
    OK(convtune_network_load("net.onnx", NULL, &network));
    OK(convtune_network_run(network, &input, 1, &output, 1));
    fflush(stdout);
    if (!fork()) {
        alarm(20);
        FAILS(convtune_network_run(network, &input, 1, &output, 1), CONVTUNE_UNAVAILABLE, "forked");
        FAILS(convtune_conv_create(NULL, x, NULL, NULL, &conv), CONVTUNE_UNAVAILABLE, "forked");
        EXPECT(((float *)output.data)[1] == 24);
        convtune_tensor_free(&output);
        convtune_network_free(network);
        fflush(stdout);
        _exit(0);
    }
    EXPECT(wait(&status) > 0 && status == 0);
    convtune_network_free(network);
    EXPECT(((float *)output.data)[1] == 24);
    convtune_tensor_free(&output);
}

int main(void) {
    check_conv();
    check_dispatcher();
    check_network();
    check_server();
    check_fork();
    puts("done");
    return 0;
}

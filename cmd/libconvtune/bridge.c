#include <pthread.h>

#include "bridge.h"

/* A thread-local buffer would share the loader's small static block with Go's, and dlopen would fail. */
static pthread_key_t last_error;

__attribute__((constructor)) static void create_key(void) { pthread_key_create(&last_error, free); }

void convtune_set_error(char *message) {
    free(pthread_getspecific(last_error));
    pthread_setspecific(last_error, message);
}

const char *convtune_error(void) {
    const char *message = pthread_getspecific(last_error);
    return message ? message : "";
}

/* This never enters Go, so a forked child may free the outputs that it inherits. */
void convtune_tensor_free(convtune_tensor *output) {
    if (output) {
        free(output->data);
        output->data = NULL;
    }
}

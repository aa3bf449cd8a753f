/* What the Go files need beside the public header. Go has no const, so these names
 * let its exported functions match their declarations exactly. */
#include <stdlib.h>

#include "convtune.h"

typedef const char const_char;
typedef const void const_void;
typedef const float const_float;
typedef const convtune_shape const_shape;
typedef const convtune_options const_options;
typedef const convtune_tensor const_tensor;
typedef const convtune_property const_property;

#pragma GCC visibility push(hidden)
void set_error(const char *message, convtune_cause cause);
int call_stop(convtune_stop stop, uintptr_t argument);
#pragma GCC visibility pop

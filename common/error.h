/* Functions return 0 or a negative errno. Where a person will read the failure, they also fill in
 * a `struct error` with one sentence that names the cause and, if there is one, the remedy. */
#pragma once

#include "common/macros.h"

struct error {
    char text[512];
};

void error_format(struct error *error, const char *format, ...) PRINTF_LIKE(2);

/* Sets the text and yields `code`, which is read first, so it may be `-errno`. The format may use
 * %m, and the arguments may include the old text. */
#define error_set(error, code, ...)                                                                \
    ({                                                                                             \
        int error_code_ = (code);                                                                  \
        error_format(error, __VA_ARGS__);                                                          \
        error_code_;                                                                               \
    })

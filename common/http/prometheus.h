/* Prometheus's text format. Samples may come in any order, and are grouped by their metric. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "common/macros.h"

enum {
    EXPOSITION_METRICS_MAX = 48
};

struct metric {
    const char *name, *type, *help;
};

/* It starts zeroed, apart from `metrics`, which ends with a NULL name. */
struct exposition {
    const struct metric *metrics;
    struct family {
        FILE *stream;
        char *text;
        size_t bytes;
    } families[EXPOSITION_METRICS_MAX];
    bool has_failed;
};

/* Adds a sample. `name` is a metric's name, or a histogram's with its suffix. The labels are not
 * escaped, so they must not need it. */
void expose(struct exposition *exposition, const char *name, double value, const char *labels, ...)
    PRINTF_LIKE(4);

/* Frees the exposition. Returns the descriptor of a file in memory that has all the text, or a
 * negative errno. */
int exposition_finish(struct exposition *exposition);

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

/* It starts zeroed but for `metrics`, which ends with a NULL name. */
struct exposition {
    const struct metric *metrics;
    struct family {
        FILE *stream;
        char *text;
        size_t bytes;
    } families[EXPOSITION_METRICS_MAX];
    bool has_failed;
};

/* `name` is a metric's, or a histogram's with its suffix. The labels need no escaping. */
void expose(struct exposition *exposition, const char *name, double value, const char *labels, ...)
    PRINTF_LIKE(4);

/* Frees it, and returns a file in memory with all the text, or a negative errno. */
int exposition_finish(struct exposition *exposition);

/* A bar on standard error, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    uint64_t total_bytes;
    uint64_t next_ms;
    bool is_shown;
};

void progress_show(struct progress *progress, uint64_t done_bytes);

/* Ends the bar's line. */
void progress_end(struct progress *progress);

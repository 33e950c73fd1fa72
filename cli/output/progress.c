#include "cli/output/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/units.h"

#define FULL_BAR "##############################"

enum {
    REDRAW_MS = 100
};

void progress_show(struct progress *progress, uint64_t done_bytes)
{
    char done[SIZE_TEXT_SIZE], total[SIZE_TEXT_SIZE];
    const int width = sizeof(FULL_BAR) - 1;
    uint64_t now_ms = monotonic_ms();

    if (now_ms < progress->next_ms && done_bytes < progress->total_bytes)
        return;
    progress->next_ms = now_ms + REDRAW_MS;
    if (!progress->total_bytes || !isatty(STDERR_FILENO))
        return;
    int percent = done_bytes * 100 / progress->total_bytes;
    fprintf(stderr, "\r[%-*.*s] %3d%%  %10s of %s", width, width * percent / 100, FULL_BAR, percent,
            format_size(done, done_bytes), format_size(total, progress->total_bytes));
    fflush(stderr);
    progress->is_shown = true;
}

void progress_end(struct progress *progress)
{
    if (progress->is_shown)
        fputc('\n', stderr);
    progress->is_shown = false;
}

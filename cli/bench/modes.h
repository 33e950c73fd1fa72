/* A mode is a kind of reads: plain or fused. Each mode checks every path in a session that has only
 * that path, and then measures over all the paths that have passed. */
#pragma once

#include "cli/bench/bench.h"

/* Appends a report for each mode to the array. A path or a mode that fails is only reported. This
 * fails if the run cannot go on. */
int modes_run(struct bench *bench, enum fused_reads wish, json_t *reports);

/* Fails, with the first cause, unless a mode has passed and none has failed. */
int modes_judge(const json_t *reports, struct client_error *error);

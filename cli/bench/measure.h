/* The steps that run on a mapped scratch volume. */
#pragma once

#include "cli/bench/session.h"

/* Writes the start of the volume with requests of many sizes, reads it back, and has the kernel's
 * counters confirm that. It adds "traffic" to the report. */
int measure_round_trip(const struct session *session, json_t *report, struct error *error);

/* Fills the volume, runs the standard loads, and then checks all of the volume. It adds "loads" and
 * "traffic" to the report. */
int measure_loads(const struct session *session, json_t *report, struct error *error);

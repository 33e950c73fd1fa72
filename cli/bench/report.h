/* What a run prints. docs/berthctl.md describes the JSON. Users send it to others, so it must hold
 * nothing from an attachment but the addresses. */
#pragma once

#include "cli/bench/bench.h"

/* Returns a new report, with an empty array "modes". `volume` is the API's object. */
json_t *report_new(const struct bench *bench, const json_t *volume);

/* `failure` is NULL if the run has passed. */
void report_print(const struct bench *bench, json_t *report, const char *failure);

/* Translates a volume's health from the API's terms into CSI's. */
#pragma once

#include <csi.pb-c.h>
#include <jansson.h>
#include <stdbool.h>

/* Both take a volume or a snapshot. A state of "lost" overrides its health. */
const char *health_of(const json_t *object);
bool health_forbids_use(const json_t *object);

/* Returns what is wrong, or NULL if the volume is healthy. A value that this release does not know
 * counts as unhealthy. */
const char *health_describe(const char *health);

/* A NULL fault means that the volume is healthy. */
Csi__Condition health_condition(const char *fault);

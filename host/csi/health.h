/* A volume's health as the API words it, and as CSI does. */
#pragma once

#include <csi.pb-c.h>
#include <jansson.h>
#include <stdbool.h>

/* Both take a volume or a snapshot. A state of "lost" overrides its health. */
const char *health_of(const json_t *object);
bool health_forbids_use(const json_t *object);

/* NULL if the volume is well. A health that this release does not know is trouble. */
const char *health_describe(const char *health);

/* NULL stands for a volume that is well. */
Csi__Condition health_condition(const char *fault);

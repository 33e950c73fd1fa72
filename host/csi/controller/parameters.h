/* The parameters of a StorageClass and its like, as fields of the API's requests. */
#pragma once

#include "host/csi/call.h"

/* A volume keeps what is only needed for attaching it in labels. Every volume that the plugin has
 * made has the protocol's. */
#define PARAMETER_LABEL(key) "berth.csi/" key

enum parameter_use {
    PARAMETERS_OF_CLASS = 1 << 0,
    PARAMETERS_MUTABLE = 1 << 1,
    PARAMETERS_OF_SNAPSHOT = 1 << 2,
    PARAMETERS_OF_CONTEXT = 1 << 3, /* where an orchestrator adds keys of its own */
};

/* Adds them to a body for the API, or fails with INVALID_ARGUMENT. */
int parameters_apply(struct call *call, struct map map, enum parameter_use use, json_t *body);

/* Of a body or a volume. NULL if it is not set. */
const char *parameters_label(const json_t *object, const char *label);

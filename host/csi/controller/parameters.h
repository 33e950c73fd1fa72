/* Translates the parameters of a StorageClass, and of the other kinds of class, into fields of the
 * API's requests. */
#pragma once

#include "host/csi/call.h"

/* Parameters that are needed only for attaching are stored in the volume's labels. Every volume
 * that the plugin has made has the label for its protocol. */
#define PARAMETER_LABEL(key) "berth.csi/" key

enum parameter_use {
    PARAMETERS_OF_CLASS = 1 << 0,
    PARAMETERS_MUTABLE = 1 << 1,
    PARAMETERS_OF_SNAPSHOT = 1 << 2,
    /* Volume_context, to which an orchestrator adds keys of its own. */
    PARAMETERS_OF_CONTEXT = 1 << 3,
};

/* Adds the parameters to the body of an API request, or fails with INVALID_ARGUMENT. */
int parameters_apply(struct call *call, struct map map, enum parameter_use use, json_t *body);

/* Returns a label of a request's body or of a volume, or NULL if it is not set. */
const char *parameters_label(const json_t *object, const char *label);

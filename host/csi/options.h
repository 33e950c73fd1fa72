/* The settings of berth-csi. */
#pragma once

#include "host/agent/options.h"

struct csi_options {
    /* The settings of the node service. `host` is NULL if that service is off, and the token is the
     * host's. */
    struct options agent;
    const char *socket_path;
    const char *tenant; /* NULL if the controller service is off */
    const char *token_file;
};

extern const struct program csi_program;

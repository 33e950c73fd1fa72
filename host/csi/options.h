/* The settings of berth-csi. */
#pragma once

#include "host/agent/options.h"

struct csi_options {
    /* The node's: its `host` is NULL without that service, and its token is the host's. */
    struct options agent;
    const char *socket_path;
    const char *tenant; /* NULL without the controller's service */
    const char *token_file;
};

extern const struct program csi_program;

/* The command line of berth-api. */
#pragma once

#include "common/listener.h"

struct options {
    const char *state_dir;
    const char *listen;
    struct listen_address address; /* what `listen` means */
    const char *node_socket;
    const char *catalog;          /* or NULL */
    const char *admin_token_file; /* or NULL */
};

/* Returns 1 after it has answered --help or --version. */
int options_parse(int argc, char **argv, struct options *options, struct error *error);

/* The command line of berth-api. */
#pragma once

#include "common/listener.h"

enum {
    LISTENERS_MAX = 4,
    REQUESTS_PER_SECOND_MAX = 1000 * 1000,
};

struct options {
    const char *state_dir;
    const char *listen[LISTENERS_MAX];
    struct listen_address addresses[LISTENERS_MAX]; /* what `listen` means */
    size_t listener_count;
    const char *node_socket;
    const char *catalog, *admin_token_file, *tls_cert, *tls_key, *restore_file; /* or NULL */
    uint64_t requests_per_second;
    uint64_t keep_deleted_seconds, keep_audit_seconds;
    uint64_t token_lifetime_seconds; /* 0 for no limit */
};

/* Returns 1 after it has answered --help or --version. */
int options_parse(int argc, char **argv, struct options *options, struct error *error);

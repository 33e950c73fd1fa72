/* The settings of berth-api. */
#pragma once

#include "common/config/settings.h"
#include "common/net/listener.h"

#define DEFAULT_LISTEN "127.0.0.1:7420"

enum {
    DEFAULT_PORT = 7420,
    LISTENERS_MAX = 4,
    REQUESTS_PER_SECOND_MAX = 1000 * 1000,
};

struct options {
    struct configuration config;
    const char *state_dir;
    struct listen_address addresses[LISTENERS_MAX];
    size_t listener_count;
    /* Each of these may be NULL. */
    const char *node_socket, *cluster_key_file, *catalog_place, *admin_token_file, *tls_cert,
        *tls_key, *restore_file, *moved_file;
    setting_number node_timeout_seconds, requests_per_second, keep_deleted_seconds,
        keep_audit_seconds;
    setting_number token_lifetime_seconds; /* 0 for no limit */
};

extern const struct program api_program;

/* The settings of berth-api. */
#pragma once

#include "api/core/service.h"
#include "common/net/listener.h"

#define DEFAULT_LISTEN "127.0.0.1:7420"

enum {
    DEFAULT_PORT = 7420,
    LISTENERS_MAX = 4,
};

struct options {
    struct configuration config;
    struct service_settings service;
    struct listen_address addresses[LISTENERS_MAX];
    size_t listener_count;
    /* Each of these may be NULL. */
    const char *node_socket, *cluster_key_file, *catalog_place, *admin_token_file, *tls_cert,
        *tls_key, *restore_file, *moved_file;
};

extern const struct program api_program;

/* berth-blockd's settings. */
#pragma once

#include "blockd/frontend/nbd/server.h"
#include "blockd/store/store.h"
#include "blockd/throttle.h"
#include "common/configuration.h"
#include "transport/rtrs.h"

enum {
    MAX_LISTENERS = 16,
    MAX_WORKERS = 256,
};

struct listener_config {
    struct rtrs_address address;
    enum rtrs_keys keys;
};

struct options {
    struct configuration config;
    const char *state_directory;
    const char *control_socket;
    const char *socket_group, *restore_file; /* or NULL */
    struct pool_config pools[MAX_POOLS];
    size_t pool_count;
    struct listener_config listeners[MAX_LISTENERS];
    size_t listener_count;
    struct nbd_listener_config nbd_listeners[MAX_LISTENERS];
    size_t nbd_listener_count;
    struct rtrs_geometry geometry;
    setting_number nbd_connections, credential_seconds, connects_per_second;
    setting_number worker_count; /* 0 to go by the CPUs */
};

extern const struct program blockd_program;

const char *keys_name(enum rtrs_keys keys);
const char *cache_name(bool write_back);
const char *tls_name(bool required);

/* berth-blockd's command line. */
#pragma once

#include "blockd/frontend/nbd/server.h"
#include "blockd/store/store.h"
#include "blockd/throttle.h"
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
    const char *state_directory;
    const char *control_socket;
    const char *restore_file; /* or NULL */
    struct pool_config pools[MAX_POOLS];
    size_t pool_count;
    struct listener_config listeners[MAX_LISTENERS];
    size_t listener_count;
    struct nbd_listener_config nbd_listeners[MAX_LISTENERS];
    size_t nbd_listener_count;
    uint32_t nbd_connections;
    struct rtrs_geometry geometry;
    uint32_t worker_count;
    uint32_t credential_seconds;
    uint32_t connects_per_second;
};

/* Cuts up the arguments in place. Returns 1 if it has answered --help or --version. */
int options_parse(int argc, char **argv, struct options *options, struct error *error);

const char *keys_name(enum rtrs_keys keys);
const char *cache_name(bool write_back);
const char *tls_name(bool required);

/* berth-blockd's settings. */
#pragma once

#include <sched.h>

#include "blockd/frontend/nbd/server.h"
#include "blockd/store/pool.h"
#include "blockd/throttle.h"
#include "common/config/settings.h"
#include "transport/rtrs.h"

enum {
    MAX_LISTENERS = 16,
    MAX_ADVERTISED_PATHS = 6, /* the most that RNBD's map_device accepts */
    MAX_WORKERS = 256,
    POOL_NAME_MAX_BYTES = 63,
};

/* The protocols that run over RDMA. */
enum fabric {
    FABRIC_RNBD,
    FABRIC_NVME,
    FABRIC_COUNT,
};

struct listener_config {
    struct rtrs_address address;
    enum rtrs_keys keys;
};

struct options {
    struct configuration config;
    const char *state_directory;
    const char *control_socket;
    const char *socket_group, *restore_file, *restored_node; /* or NULL */
    struct pool_config pools[MAX_POOLS];
    size_t pool_count;
    struct listener_config listeners[FABRIC_COUNT][MAX_LISTENERS];
    size_t listener_counts[FABRIC_COUNT];
    struct socket_listener_config nbd_listeners[MAX_LISTENERS];
    size_t nbd_listener_count;
    struct socket_listener_config nvme_tcp_listeners[MAX_ADVERTISED_PATHS];
    size_t nvme_tcp_listener_count;
    setting_number nvme_tcp_connections; /* 0 for as many as there are descriptors for */
    struct rtrs_geometry geometry;
    bool sets_traffic_class;
    uint8_t traffic_class;
    setting_number ack_timeout; /* or 0 */
    setting_number nbd_connections, credential_seconds, connects_per_second, nvme_queues;
    setting_number worker_count; /* 0 to choose by the number of CPUs */
    cpu_set_t worker_cpus;       /* one for each worker, or empty */
};

extern const struct program blockd_program;

const char *keys_name(enum rtrs_keys keys);
const char *tls_name(bool required);

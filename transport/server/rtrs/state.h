/* What a path keeps for RTRS. */
#pragma once

#include "transport/wire.h"

struct rtrs_state {
    /* Fixed before the path is lent. */
    struct wire_connect identity;
    bool fuses_reads;
    struct rtrs_geometry geometry;
    uint32_t chunk_bytes;
    unsigned offset_bits;
    struct slot *slots;
    void *request_states;
    /* NULL unless the keys are plain and the path is admitted. */
    char *spares;

    /* Owned by the poller. */
    bool has_ticked;
    bool heartbeat_due, heartbeat_ack_due;
};

/* The most that a path pins without being admitted. */
uint64_t rtrs_unauthenticated_bytes(const struct rtrs_geometry *geometry, uint32_t connections);

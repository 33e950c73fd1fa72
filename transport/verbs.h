/* What the server and the client both need from libibverbs and librdmacm. */
#pragma once

#include <errno.h>
#include <rdma/rdma_cma.h>

#include "common/file.h"
#include "common/os/pages.h"
#include "transport/rtrs.h"

enum {
    VERBS_ENDLESS_RETRIES = 7,
    /* By the CM's default, a sender that finds no receive posted waits 655 ms before it retries.
     * This code for the RNR timer asks the peer to wait 0.64 ms. */
    VERBS_SHORT_RNR_PAUSE = 12,
    VERBS_POLL_BATCH = 32,
};

#define OR_DEFAULT(field, fallback) ((field) = (field) ? (field) : (fallback))

/* The negative errno after a call that has returned NULL. Not all such calls set errno. */
static inline int verbs_errno(void)
{
    int code = -errno;
    return code < 0 ? code : -ENOMEM;
}

bool address_is_wildcard(const struct rtrs_address *address);

/* Returns a CM ID that is bound to the address's device, or NULL. */
struct rdma_cm_id *address_bind_any_port(const struct rtrs_address *address);
bool address_has_device(const struct rtrs_address *address);
bool address_is_up(const struct rtrs_address *address);
bool address_is_same_host(const struct rtrs_address *a, const struct rtrs_address *b);

/* Maps fresh pages and registers them. The memory lives as long as the returned region. */
int region_new(struct ibv_pd *pd, size_t bytes, unsigned access, struct ibv_mr **region);
void region_free(struct ibv_mr *region);

/* A completion queue with a channel of its own, so that any thread can wait for it. */
struct completions {
    struct ibv_comp_channel *channel;
    struct ibv_cq *cq;
    unsigned events;
    bool armed; /* an event has been requested and not yet read */
};

/* The size is capped at the device's limit. */
int completions_init(struct completions *completions, struct ibv_context *device, int size);
void completions_destroy(struct completions *completions);

/* Asks for an event with the next completion. Poll once more before sleeping. */
int completions_arm(struct completions *completions);

/* Call it when the channel is readable. */
void completions_take_event(struct completions *completions);

/* Makes a non-blocking channel. -ENODEV means that the host has no RDMA device. */
int cm_channel_new(struct rdma_event_channel **channel);

/* Makes an ID in the port space that suits the address. */
int cm_id_new(struct rdma_event_channel *channel, const struct rtrs_address *address, void *context,
              struct rdma_cm_id **id);

/* Frees the ID and its queue pair. */
void cm_id_free(struct rdma_cm_id *id);

/* A CM event, copied and acknowledged, so that its handler may free the ID. */
struct cm_event {
    enum rdma_cm_event_type type;
    int status;
    struct rdma_cm_id *id;
    size_t data_bytes;
    uint8_t data[UINT8_MAX];
};

/* Returns false if no event is waiting. */
bool cm_next_event(struct rdma_event_channel *channel, struct cm_event *event);

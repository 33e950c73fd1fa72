/* What the card knows of the objects that the program has made on it. One lock guards it all. */
#pragma once

#include <rdma/rdma_cma.h>

#include "common/list.h"
#include "tests/cards/report.h"

struct request {
    uint64_t wr_id;
    bool is_posted;
    bool is_malformed; /* the card fails it when it takes it from the queue */
};

/* As on a card, a request keeps its place until a completion for it has been polled. Soft-RoCE gets
 * a ticket in place of each wr_id, which leads back to that place. */
struct work_queue {
    struct list link;
    uint32_t id;
    bool is_ordered; /* a completion also ends the requests before it */
    unsigned size, used, next;
    struct request *requests;
    struct object *owner, *cq;
};

enum {
    MAX_LATE_COMPLETIONS = 8
};

/* Completions of sends that a CQ holds back, oldest first. */
struct late_completions {
    unsigned count;
    struct {
        struct ibv_wc completion;
        uint64_t due_ms;
    } each[MAX_LATE_COMPLETIONS];
};

struct object {
    struct list link;
    enum count kind;
    void *verbs; /* the ibv_qp, ibv_mr and so on */
    size_t ring_bytes;

    unsigned access;       /* of a region */
    int entries, expected; /* of a CQ: its size, and the requests that may complete into it */
    struct late_completions late;
    struct ibv_qp_cap capacity;
    struct work_queue sends, receives;
    const struct rdma_cm_id *id; /* once it is accepted */
    enum ibv_qp_state state;
    bool has_mtu, was_ready, is_accepted;
};

void objects_lock(void);
void objects_unlock(void);

/* These two take the lock themselves. Forgetting is harmless for an object of another device. */
void object_add(struct object object);
void object_forget(const void *verbs);

/* They return NULL if the card has no such object. */
struct object *object_find_locked(const void *verbs);
struct object *oldest_object_locked(enum count kind);
struct object *region_find_locked(const struct ibv_pd *pd, uint32_t lkey);
struct object *qp_find_locked(const struct ibv_context *context, uint32_t number);
struct object *qp_of_id_locked(const struct rdma_cm_id *id);

/* An SRQ learns of its CQ only from a queue pair, and may have receives by then. */
void work_queue_attach_locked(struct work_queue *queue, struct object *cq);

/* The queue must have room. Returns the request's ticket. */
uint64_t work_queue_add_locked(struct work_queue *queue, struct request request);

/* Ends the request that has this ticket. Returns its queue, or NULL if that has been destroyed. */
struct work_queue *work_queue_complete_locked(uint64_t ticket, struct request *request);

/* Finds a send that never reached Soft-RoCE, and whose queue pair has since failed. */
bool work_queue_find_unsent_locked(const struct ibv_cq *cq, struct ibv_wc *completion);

/* NVMe over RDMA, as a second protocol of the server in rtrs.h, whose thread, pollers, sessions and
 * budget for unauthenticated peers it shares. It carries commands and their data, and knows what
 * none means.
 *
 * Nothing tells whose a queue is until a command says so. So each is a path of its own, with its
 * own protection domain, and the server thread serves it until it is admitted. From then on its
 * session's poller does. The host gets no key to any of the server's memory. */
#pragma once

#include "transport/nvme_capsule.h"
#include "transport/rtrs.h"

enum {
    NVME_HANDSHAKE_DATA_BYTES = 8192, /* the largest transfer before admission */
};

struct nvme_queue {
    uint16_t id; /* 0 for an admin queue */
    uint16_t entries;
    struct rtrs_address source;
    const char *source_text;
    void *context; /* the configuration's */
    void *user;    /* its session's, or NULL until it is admitted */
    void *state;   /* queue_state_bytes, which start zeroed */

    uint16_t controller_id; /* set by the application, before it asks for admission */
};

/* Valid until it is answered, even if its queue closes. */
struct nvme_request {
    struct nvme_sqe sqe;
    struct nvme_queue *queue;
    /* What the host has sent, or room for what it expects, page-aligned. A command that succeeds
     * sends all of that. */
    void *data;
    uint32_t data_bytes;
    void *state; /* request_state_bytes */
};

struct nvme_admission {
    struct rtrs_session *session;
    uint32_t max_io_bytes;
};

struct nvme_ops {
    /* Call nvme_answer() once, now or later. */
    void (*request)(struct nvme_request *request);

    /* Server thread, after nvme_answer_if_admitted(). Like `admit` in rtrs.h. */
    int (*admit)(struct nvme_queue *queue, struct nvme_admission *admission);

    /* The rest runs on the session's poller. The first comes before any further request. */
    void (*joined)(struct nvme_queue *queue);

    /* Every few seconds. Returns a reason to close the queue for, or NULL. */
    const char *(*check)(struct nvme_queue *queue, uint32_t silent_ms);

    /* The queue has closed, and is freed once its requests have been answered. The first comes for
     * each of those; do not answer within it. */
    void (*abandoned)(struct nvme_request *request);
    void (*left)(struct nvme_queue *queue);
};

struct nvme_config {
    const struct nvme_ops *ops;
    void *context;
    size_t queue_state_bytes, request_state_bytes;
};

/* As those of rtrs.h, but for IP addresses only, with NVMe's port, and written without "ip:". */
int nvme_address_parse(const char *text, struct rtrs_address *address);
const char *nvme_address_format(char text[RTRS_ADDRESS_TEXT_SIZE],
                                const struct rtrs_address *address);

/* Before nvme_rdma_listen(), which is like rtrs_server_listen() or, unless it `binds`, like
 * rtrs_server_listen_later(). */
void nvme_rdma_configure(struct rtrs_server *server, const struct nvme_config *config);
int nvme_rdma_listen(struct rtrs_server *server, const struct rtrs_address *address, bool binds);

/* What controllers take with so many IO queues between them. */
struct rtrs_resources nvme_rdma_resources(uint32_t queue_depth, uint32_t max_io_bytes,
                                          unsigned controllers, unsigned io_queues);

/* These run on the thread that delivered the request. */

void nvme_answer(struct nvme_request *request, uint16_t status, uint64_t result);

/* Answers with success once the queue has been admitted, or else that the controller is busy. */
void nvme_answer_if_admitted(struct nvme_request *request, uint64_t result);

/* For a request that may never be answered. Nothing waits for it; forget it in `left`. */
void nvme_park(struct nvme_request *request);

/* Has the server thread run `handle`, which answers with the status that it returns. */
typedef uint16_t nvme_handler(struct nvme_request *request, uint64_t *result);
void nvme_handle_on_server(struct nvme_request *request, nvme_handler *handle);

/* `reason` is logged later, so it should be a literal. */
void nvme_close(struct nvme_queue *queue, const char *reason);

/* These run on the server thread. A controller is an admitted admin queue. It replaces the
 * session's earlier one between the same two addresses, and takes its IO queues with it when it
 * closes. */

/* Whether the queue could join the session under its `controller_id`: -EEXIST if its place is
 * taken, and for an IO queue -ENOENT without that controller or -ERANGE if it is not allowed. */
int nvme_check_place(const struct nvme_queue *queue, const struct rtrs_session *session);

/* Lets the controller have the IO queues up to `count`, and closes those above. */
void nvme_allow_io_queues(struct nvme_queue *admin, unsigned count);
unsigned nvme_allowed_io_queues(const struct nvme_queue *admin);

/* Counts the session's controllers beside this one and the one that it replaces, and the IO queues
 * that they are allowed. */
void nvme_count_others(const struct nvme_queue *admin, const struct rtrs_session *session,
                       unsigned *controllers, unsigned *io_queues);

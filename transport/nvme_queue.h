/* The interface between an NVMe transport and the command layer above it.
 *
 * A transport carries the commands, data and completions of each queue, and does not interpret the
 * commands. It implements `struct nvme_transport`. The command layer implements `struct nvme_ops`,
 * and groups the queues into controllers.
 *
 * Only a queue's Connect command says which session it belongs to. So a new queue is served by the
 * transport's one server thread, which may block. Once the queue has been admitted, the transport
 * hands it to its session's worker, which must not block. */
#pragma once

#include "common/net/endpoint.h"
#include "transport/nvme_wire.h"

enum {
    NVME_HANDSHAKE_DATA_BYTES = 8192, /* the largest transfer before admission */
};

struct nvme_queue {
    /* Set by the transport, before it delivers the first command. */
    const struct nvme_transport *transport;
    uint16_t id; /* 0 for an admin queue */
    uint16_t entries;
    bool exposes_data;                  /* the host can change a request's data at any time */
    union endpoint source, destination; /* the host's address, and the node's */
    const char *source_text;
    /* With TLS: the subsystem whose key the host has proved, and that key's generation. */
    const char *key_subsystem;
    uint64_t key_generation;
    void *context; /* from struct nvme_config */
    void *state;   /* queue_state_bytes for the command layer, which start zeroed */

    void *user; /* from struct nvme_admission, or NULL until the queue is admitted */

    uint16_t controller_id; /* set by the command layer, before it asks for admission */
};

/* Valid until it is answered, even if its queue closes. */
struct nvme_request {
    struct nvme_sqe sqe; /* a copy that the host cannot change */
    struct nvme_queue *queue;
    /* All the data that the host has sent, or room for the data that it expects. It is
     * page-aligned. If a command that reads succeeds, the transport sends all `data_bytes`. */
    void *data;
    uint32_t data_bytes;
    void *state; /* request_state_bytes for the command layer; zeroed before their first use */
};

/* The session that a queue has been admitted to. */
struct nvme_admission {
    void *user;              /* the command layer's object for that session */
    void *transport_session; /* the transport's object for it, which leads to its worker */
    uint32_t max_io_bytes;
};

/* What a transport calls in the command layer. */
struct nvme_ops {
    /* On the thread that serves the queue. Call nvme_answer() once, now or later. */
    void (*request)(struct nvme_request *request);

    /* The next four run on the server thread. */

    /* How many more IO queues the admitted controllers from that address may still connect. A
     * transport may exempt that many from its limits on unauthenticated queues. */
    unsigned (*expected_queues)(void *context, const union endpoint *source);

    /* Follows nvme_answer_if_admitted(). Fills in the admission, or refuses the queue with a
     * negative errno. After -EINPROGRESS, the transport asks again until the handshake times out.
     */
    int (*admit)(struct nvme_queue *queue, struct nvme_admission *admission);

    /* Follows a successful `admit` at once, and can still refuse the queue. It may disconnect the
     * queues that this one replaces; their worker must hear of that before it gets this queue. */
    int (*add)(struct nvme_queue *queue, const struct nvme_admission *admission);

    /* Undoes a successful `add`, as soon as the queue begins to close for any reason. */
    void (*remove)(struct nvme_queue *queue, bool is_server_stopping);

    /* The rest run on the worker of an admitted queue. */

    /* Comes before any request that the worker delivers. */
    void (*joined)(struct nvme_queue *queue);

    /* Every few seconds. Returns a reason to close the queue, or NULL. */
    const char *(*check)(struct nvme_queue *queue, uint32_t silent_ms);

    /* When the queue has closed, `abandoned` comes for each request that is with the worker and not
     * parked, and then `left`. Do not answer within `abandoned`. The queue is freed once all
     * requests that are not parked have been answered. */
    void (*abandoned)(struct nvme_request *request);
    void (*left)(struct nvme_queue *queue);
};

/* What the command layer gives to a transport. */
struct nvme_config {
    const struct nvme_ops *ops;
    void *context;
    size_t queue_state_bytes, request_state_bytes;
};

/* Returns the command's status, and may set the result field of its completion. */
typedef uint16_t nvme_handler(struct nvme_request *request, uint64_t *result);

/* What the command layer knows of a transport, and calls in it. The functions below describe the
 * operations. */
struct nvme_transport {
    /* For the discovery log. */
    enum nvmf_trtype type;
    union nvmf_tsas address_subtype;
    uint8_t requirements; /* the TREQ field, apart from its bits for a secure channel */

    /* For Identify Controller. */
    uint32_t sgl_support;      /* the SGLS field */
    uint32_t in_capsule_bytes; /* the most data that an IO command can bring with it */

    void (*answer)(struct nvme_request *request, uint16_t status, uint64_t result);
    void (*answer_if_admitted)(struct nvme_request *request, uint64_t result);
    void (*make_private)(struct nvme_request *request); /* if a queue `exposes_data` */
    void (*park)(struct nvme_request *request);
    void (*handle_on_server)(struct nvme_request *request, nvme_handler *handle);
    void (*close)(struct nvme_queue *queue, const char *reason);
    void (*disconnect)(struct nvme_queue *queue, const char *reason);
};

/* All but nvme_disconnect() run on the thread that serves the queue. They do not call back into
 * the command layer before they return. */

static inline void nvme_answer(struct nvme_request *request, uint16_t status, uint64_t result)
{
    request->queue->transport->answer(request, status, result);
}

/* Asks for the queue to be admitted, and holds back its answers until that is decided. Then this
 * request gets success, or the status Controller Busy. */
static inline void nvme_answer_if_admitted(struct nvme_request *request, uint64_t result)
{
    request->queue->transport->answer_if_admitted(request, result);
}

/* At most once. Moves the request's data out of the host's reach, for a command whose data is read
 * more than once. */
static inline void nvme_make_private(struct nvme_request *request)
{
    if (request->queue->exposes_data)
        request->queue->transport->make_private(request);
}

/* For a request that may never be answered, such as an Asynchronous Event Request. A closing queue
 * does not wait for it, so the command layer must not use it after `left`. */
static inline void nvme_park(struct nvme_request *request)
{
    request->queue->transport->park(request);
}

/* For an admitted queue. Has the server thread run `handle`, and answers with what it returns. */
static inline void nvme_handle_on_server(struct nvme_request *request, nvme_handler *handle)
{
    request->queue->transport->handle_on_server(request, handle);
}

/* Delivers and sends nothing more, and has the server thread disconnect the queue. `reason` is
 * logged later, so it should be a literal. */
static inline void nvme_close(struct nvme_queue *queue, const char *reason)
{
    queue->transport->close(queue, reason);
}

/* On the server thread, for an admitted queue. Calls `remove` before it returns. */
static inline void nvme_disconnect(struct nvme_queue *queue, const char *reason)
{
    queue->transport->disconnect(queue, reason);
}

#pragma once

#include <endian.h>
#include <string.h>

#include "blockd/frontend/nvme/stale_writes.h"
#include "blockd/frontend/nvme/target.h"

enum {
    NVME_VERSION = 0x10400,
    ANY_CONTROLLER = 0xffff,
    MAX_EVENT_REQUESTS = 4,
    MAX_NAMESPACES = NVME_ID_NS_LIST_MAX, /* as many as a session has attachments */
    SPARE_NAMESPACES = 65536,
    MAX_DISCARD_BLOCKS = 1 << 19,
    /* A handler returns this in place of a status if it arranges for the answer itself. */
    ANSWERED_LATER = 0xffff,
};

#define INVALID_FIELD NVME_REFUSED(NVME_SC_INVALID_FIELD)
#define INVALID_OPCODE NVME_REFUSED(NVME_SC_INVALID_OPCODE)
#define INVALID_NAMESPACE NVME_REFUSED(NVME_SC_INVALID_NS)
#define INVALID_LENGTH NVME_REFUSED(NVME_SC_SGL_INVALID_DATA)
#define BUSY NVME_SPECIFIC(NVME_SC_CONNECT_CTRL_BUSY)
#define PATH_ERROR (NVME_SCT_PATH << NVME_SCT_SHIFT | NVME_SC_ANA_INTERNAL_PATH_ERROR)
#define OUT_OF_SEQUENCE NVME_REFUSED(NVME_SC_CMD_SEQ_ERROR)

/* What is known of a host's use of a controller, in the epochs of stale_writes.h. */
struct liveness {
    struct stale_guard *guard; /* NULL if the transport needs none */
    uint64_t shown;            /* the host has used it after this epoch began */
    uint64_t asked;            /* what its next event request will show */
    uint64_t needed;           /* by the changes that are held */
    unsigned unanswered_checks;
};

/* The state of a controller, which its admin queue keeps. */
struct controller {
    uint32_t configuration, status; /* the properties CC and CSTS */
    uint32_t keep_alive_ms, event_mask;
    unsigned stops, discovery_reads; /* both take the server thread's time, so they are bounded */
    struct session_watcher watcher;
    struct liveness liveness;

    struct nvme_request *event_requests[MAX_EVENT_REQUESTS];
    unsigned event_request_count;
    bool is_notice_masked;  /* the host has had a notice, and has yet to read the log */
    unsigned changed_count; /* above MAX_NAMESPACES if the list has overflowed */
    uint32_t changed[MAX_NAMESPACES];
};

/* An admitted queue's place among the controllers; see controllers.c. */
struct queue_links {
    struct nvme_queue *queue;
    struct controller *controller; /* the worker may use it until the queue has left */
    struct list link; /* in the target's controllers, or in its admin queue's `io_queues` */

    /* Only an admin queue uses these. */
    struct list io_queues;
    unsigned allowed_io_queues;
};

/* The state of a queue. Until it is admitted, the server thread owns all of it. */
struct queue {
    enum {
        QUEUE_NEW,
        QUEUE_AUTHENTICATING,
        QUEUE_AWAITING_ADMISSION, /* or it has been refused for now */
        QUEUE_DISCOVERY,          /* it is never admitted */
    } stage;
    char subsystem_nqn[NQN_SIZE], host_nqn[NQN_SIZE];
    uint8_t host_id[UUID_BYTES];
    struct queue_geometry geometry;

    /* Written by the server thread. */
    struct queue_links links;
    struct dhchap chap;
    _Atomic uint64_t generation; /* of the secret last proved, or 0 if the queue needs none */

    /* Owned by the worker. */
    int64_t outdated_since_ns;
    struct controller controller;
};

struct request_state {
    struct io io;
    struct nvme_request *request;
    struct list held_link; /* see stale_writes.h */
    uint64_t held_epoch;
};

static inline struct queue *queue_of(const struct nvme_request *request)
{
    return request->queue->state;
}

static inline struct controller *controller_of(const struct nvme_request *request)
{
    return &queue_of(request)->controller;
}

static inline struct nvme_target *target_of(const struct nvme_request *request)
{
    return request->queue->context;
}

/* NULL for a discovery controller. */
static inline struct session *session_of(const struct nvme_request *request)
{
    return request->queue->user;
}

/* The highest NSID that the controller calls valid. NSIDs are device IDs, which only grow. This is
 * not simply the largest possible NSID, since Linux may ask for each valid one in turn. */
static inline uint32_t last_valid_nsid(const struct session *session)
{
    return MIN((uint64_t)session->highest_device_id + SPARE_NAMESPACES, NVME_NSID_ALL - 1);
}

static inline bool is_valid_nsid(const struct session *session, uint32_t nsid)
{
    return nsid != NVME_NSID_NONE && nsid <= last_valid_nsid(session);
}

/* With one at a time, each event request shows that the host has had the previous event. */
static inline unsigned max_event_requests(const struct controller *controller)
{
    return controller->liveness.guard ? 1 : MAX_EVENT_REQUESTS;
}

/* NVMe pads text with spaces. */
static inline void pad_text(char *field, size_t size, const char *text)
{
    memset(field, ' ', size);
    memcpy(field, text, strnlen(text, size));
}

/* The handlers are nvme_handlers, and may also return ANSWERED_LATER. */

/* connect.c */
uint16_t connect_queue(struct nvme_request *request, uint64_t *result);
uint16_t connect_authenticate(struct nvme_request *request, uint64_t *result);
int connect_admit(struct nvme_queue *queue, struct nvme_admission *admission);

/* controllers.c, on the server thread. The first three are in struct nvme_ops. */
unsigned controllers_expected_queues(void *target, const union endpoint *source);
int controllers_add_queue(struct nvme_queue *queue, const struct nvme_admission *admission);
void controllers_remove_queue(struct nvme_queue *queue, bool is_server_stopping);

/* Whether the queue could join the session under its `controller_id`. Returns -EEXIST if its place
 * is taken. For an IO queue, returns -ENOENT if there is no such controller between its addresses,
 * and -ERANGE if that controller is not allowed a queue with its number. */
int controllers_check_place(const struct nvme_queue *queue, const struct session *session);

/* Lets the controller have IO queues 1 to `count`, and disconnects those with higher numbers. */
void controller_allow_io_queues(struct nvme_queue *admin, unsigned count);
unsigned controller_allowed_io_queues(const struct nvme_queue *admin);

/* properties.c */
uint16_t property_get(struct nvme_request *request, uint64_t *result);
uint16_t property_set(struct nvme_request *request, uint64_t *result);
bool controller_is_running(const struct controller *controller);

/* admin.c */
uint16_t admin_handle(struct nvme_request *request, uint64_t *result);
void admin_list_effects(struct nvme_cmd_effects_log *log);

/* features.c */
uint16_t feature_get(struct nvme_request *request, uint64_t *result);
uint16_t feature_set(struct nvme_request *request, uint64_t *result);

/* identify.c and logs.c */
uint16_t identify(struct nvme_request *request, uint64_t *result);
uint16_t log_page_get(struct nvme_request *request, uint64_t *result);

/* events.c */
uint16_t events_await(struct nvme_request *request, uint64_t *result);
void events_note_change(struct session_watcher *watcher, uint32_t device_id);
void events_announce(struct controller *controller);
void events_send(struct controller *controller, uint32_t event); /* if a request is waiting */

/* Fills in the log of changed namespaces. Unless the host `retains` the event, this also empties
 * the list, and lets the next change be announced. */
void events_read_changes(struct controller *controller, struct nvme_ns_list *log, bool retains);

/* io.c */
uint16_t io_handle(struct nvme_request *request);
void io_resume(struct request_state *state); /* for a change that has been held */
void io_list_effects(struct nvme_cmd_effects_log *log);

/* stale_writes.c. The guard of a joining controller may be NULL. */
void stale_guard_join(struct controller *controller, struct stale_guard *guard);

/* Takes a change as it arrives. If it holds it, it later calls io_resume() or answers it. */
bool stale_guard_holds(struct stale_guard *guard, struct request_state *state);

/* Call these when an event is sent, and when a request for the next arrives. */
void stale_guard_note_event(struct controller *controller);
void stale_guard_note_event_request(struct controller *controller);

/* Sends an event, if a held change needs the host to show that it still uses the controller. */
void stale_guard_ask_if_due(struct controller *controller);

/* Call it at each check. Once the host has not shown that for several of them, it returns true, and
 * from then on fails the changes that it would hold, until the host does. */
bool stale_guard_gives_up(struct controller *controller);

/* Drops the held changes of a queue that has closed. */
void stale_guard_leave(struct stale_guard *guard, const struct nvme_queue *queue);

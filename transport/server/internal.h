/* What the server's protocols share. Each has a folder, and a `struct protocol`.
 *
 * The server thread owns a path from its first request until it is admitted, and then lends it
 * to a poller. From then on the two talk in messages, each of which is sent at most once:
 *
 *     server thread --adopt-->  poller     serve it
 *     server thread <--failed-- poller     please close it
 *     server thread --finish--> poller     deliver nothing more, and fail it when all is answered
 *     server thread --retire--> poller     it is closed; deliver nothing more
 *     server thread <--return-- poller     the application has answered all its requests
 *
 * The chunks may be freed only after `return`, since until then the application's IO uses them.
 *
 * The server thread has a poller of its own, for unauthenticated peers. An NVMe queue is lent to
 * that poller first, and taken back without a message when it is admitted. */
#pragma once

#include <stdatomic.h>

#include "common/log_limit.h"
#include "common/mailbox.h"
#include "common/os/epoll_watch.h"
#include "transport/abilities.h"
#include "transport/server/nvme_rdma/state.h"
#include "transport/server/rtrs/state.h"
#include "transport/verbs.h"

enum {
    /* The most work requests for one answer: bind, data, invalidate and the status. */
    MAX_WORK_PER_ANSWER = 4,
    HEARTBEAT_MS = 5000,
    /* How long the server thread keeps at one kind of slow work, before it looks at its mailbox. */
    TURN_MS = 10,
    RINGS_PER_PATH = 6,
};

/* A work request's ID. Sends complete in order, so the completion of a signalled send, which
 * carries its position in the send queue, also accounts for all the unsignalled sends before it. */
enum work_kind {
    WORK_UNSIGNALLED,
    WORK_SEND,
    WORK_REVOKE,
    WORK_FETCH,
    WORK_DRAIN,
    WORK_INFO_RECEIVE,
    WORK_OWN_RECEIVE,
    WORK_SHARED_RECEIVE,
};

union work_id {
    uint64_t value;
    struct {
        uint16_t kind;
        uint16_t connection;
        uint16_t position;
        uint16_t tag;
    };
};

struct connection {
    struct path *path;
    struct rdma_cm_id *id;
    struct ibv_qp *qp;
    uint32_t qp_number;
    struct connection *bucket,
        *next_in_bucket; /* a hash table of the path's connections, by QP number */
    uint16_t index;
    uint16_t max_sends;
    uint32_t max_inline_bytes;
    atomic_bool last_receive_reached;
    bool posts_empty_apart; /* as its device does */

    /* Owned by whichever thread holds the path. */
    struct list queue;                     /* slots that have something to post */
    struct list link;                      /* in the path's pending connections */
    uint16_t posted, signalled, completed; /* positions in the send queue, which wrap */
    uint32_t blocked_ms;                   /* since the last completion */
    bool blocked;                          /* the send queue is full */
};

enum path_state {
    PATH_CONNECTING,
    PATH_SERVING,  /* lent to a poller, whether admitted or refused */
    PATH_STOPPING, /* closed, but its queue pairs still run, or the poller still has it */
    PATH_DRAINING, /* waiting for the device to flush its queues */
    PATH_DRAINED,
};

struct path;

struct protocol {
    bool reads;           /* from the client's memory */
    uint32_t patience_ms; /* how long a request for a connection may wait behind older paths */
    const struct shortcoming *(*unfitness)(const struct device_abilities *abilities,
                                           enum rtrs_keys keys);

    /* Server thread. A request is checked at once, and rejected or put into the backlog. Later
     * `accept` makes its queues. */
    void (*connect_requested)(struct rtrs_server *server, const struct cm_event *event);
    int (*accept)(struct connection *connection);
    void (*reject)(struct rdma_cm_id *id, int status); /* and frees the ID */
    void (*decide)(struct path *path);                 /* for a path that `is_deferred` */
    void (*closing)(struct path *path);                /* optional */
    void (*release)(struct path *path);                /* once nothing can reach its memory */

    /* The poller that holds the path. */
    void (*adopted)(struct path *path);
    int (*poll)(struct path *path); /* handles one batch of completions, and returns its size */
    void (*flush)(struct path *path);
    void (*tick)(struct path *path); /* every HEARTBEAT_MS */
    void (*retired)(struct path *path);
};

extern const struct protocol rtrs_protocol, nvme_rdma_protocol;

struct path {
    /* Fixed before the path is lent. */
    struct rtrs_server *server;
    const struct protocol *protocol;
    enum rtrs_keys keys;
    const struct device_abilities *abilities; /* NULL until its first connection is accepted */
    struct rtrs_session *session;             /* NULL unless admitted */
    struct rtrs_poller *poller;
    int refusal;                 /* the answer to every request of a refused path */
    struct rtrs_resources needs; /* once it is admitted */
    uint16_t connection_count;
    struct connection *connections;
    struct ibv_pd *pd;
    struct ibv_srq *srq;     /* or NULL */
    struct ibv_mr *messages; /* the only memory before admission; the client has no key */
    struct ibv_mr *chunks;
    char peer_text[RTRS_ADDRESS_TEXT_SIZE];

    /* Owned by whichever thread holds the path. */
    struct completions completions;
    struct watch watch;

    /* Owned by the server thread. */
    struct list link; /* in the server's paths */
    struct list unadmitted_link, backlog_link, closing_link;
    uint64_t serial;         /* a younger path has a higher one */
    uint64_t request_due_ms; /* in the backlog, when it goes before older paths */
    uint64_t retry_ms;
    uint64_t unadmitted_bytes; /* what it pins without being admitted */
    enum path_state state;
    struct rtrs_address peer;
    struct device *device;
    bool is_known;     /* exempt from the budget for unauthenticated peers */
    bool is_deferred;  /* it has named its session, and `admit` is to be asked again */
    bool has_request;  /* for a connection, which has not been answered */
    bool is_accepting; /* see slow_accept.c */
    bool is_lent;      /* closed, and not yet returned by its poller */
    uint16_t accepted, told, stopped, destroyed; /* how many connections have come so far */
    uint16_t drain_marks;                        /* posted and not yet flushed */
    uint64_t deadline_ms; /* of the handshake, the refusal or the draining; 0 for none */

    /* Owned by the poller. */
    struct list poller_link, busy_link, pending_link, sibling_link;
    struct list pending_connections;
    unsigned delivered; /* slots with the application */
    unsigned empty_polls;
    uint32_t silent_ms;
    bool heard;
    bool is_finishing;
    bool dead;    /* nothing more is delivered or sent */
    bool retired; /* the server thread wants it back */

    struct message adopt_message, failed_message, finish_message, retire_message, return_message;
    const char *failure; /* goes with failed_message */

    union {
        struct rtrs_state rtrs;
        struct nvme_state nvme;
    };
};

#define UNADMITTED_LOG_SUBJECT "RDMA clients without a session"

struct rtrs_session {
    struct rtrs_server *server;
    struct rtrs_poller *poller;
    void *user;
    const char *log_subject;
    atomic_uint live_paths;
    struct message new_message, end_message;
    uint32_t linger_ms; /* goes with end_message */

    /* Owned by the server thread. */
    struct list link; /* in the server's open or ending sessions */
    struct rtrs_resources held;
    bool fuses_reads;
    /* Holds back `paths_changed` during an admission. Otherwise, closing the path that the new one
     * replaces would look as if the session had lost its last path. */
    bool is_admitting;
    uint64_t deadline_ms;

    /* Owned by the poller. */
    struct list siblings; /* the paths that it holds */
    bool has_new_write_answers;
};

struct rtrs_poller {
    int epoll_fd, timer_fd;
    struct mailbox mailbox;
    struct watch mailbox_watch, timer_watch;
    bool progressed; /* a completion was handled since the application last asked */
    struct list paths;
    struct list busy;    /* paths that are polled; all others wait for a completion event */
    struct list pending; /* paths that have something to post, or are to be returned */
};

struct listener {
    struct list link;
    struct rdma_cm_id *id; /* NULL while no device has the address */
    atomic_bool is_bound;
    bool is_unfit; /* the device that has the address now cannot serve it */
    struct rtrs_address address;
    const struct protocol *protocol;
    enum rtrs_keys keys;
};

struct rtrs_server {
    struct rtrs_server_config config;
    struct nvme_config nvme;
    pthread_t thread;
    bool running;
    struct mailbox mailbox;
    struct message stop_message;

    /* Owned by the server thread while it runs. */
    int epoll_fd;
    struct rdma_event_channel *cm;
    /* Serves the peers that have not been admitted, to keep them off the application's threads. */
    struct rtrs_poller *own_poller;
    struct watch mailbox_watch, cm_watch, own_poller_watch;
    struct list listeners, devices, paths, open_sessions, ending_sessions;
    struct list unadmitted;      /* paths */
    struct list backlog;         /* paths that have a request for a connection, oldest first */
    struct list untold, closing; /* closed paths, before and after their clients are told */
    uint64_t last_serial;
    struct rtrs_resources limits; /* as limited by the smallest device and by memlock */
    uint64_t next_retry_ms, next_bind_ms, finish_by_ms;

    bool stopping;
};

#define REASON_STOPPING "the server is stopping"

/* listener.c. Unless it `binds`, the new listener waits for a device to have its address. */
int listener_add(struct rtrs_server *server, const struct rtrs_address *address,
                 const struct protocol *protocol, enum rtrs_keys keys, bool binds);
void listener_lose(struct listener *listener);
bool listeners_have(const struct rtrs_server *server, const struct rdma_cm_id *id);

/* Tries again to bind the listeners that have no device. Returns whether any is still unbound. */
bool listeners_rebind(struct rtrs_server *server, uint64_t now_ms);
void listeners_free(struct rtrs_server *server);

/* device.c: the devices that paths use */
int device_check(struct rtrs_server *server, struct ibv_context *context,
                 const struct listener *listener);

/* Gives the path its device. -EOPNOTSUPP means that the device cannot serve it. */
int device_get(struct path *path, struct ibv_context *context);
void device_put(struct device *device);

/* budget.c: the server's resources, and the part of them that unauthenticated peers may use */
void budget_init(struct rtrs_server *server);
void budget_add_device(struct rtrs_server *server, const struct device_abilities *abilities);

/* Returns why a new path from that source does not fit the budget, or NULL if it fits. */
const char *budget_refuses_unauthenticated(struct rtrs_server *server,
                                           const struct rtrs_address *source,
                                           struct rtrs_resources needs);

/* The most that a card pins for the rings of one queue pair that carries `depth` requests, with its
 * part of the completion queue. A path's own queues are counted as RINGS_PER_PATH more. */
uint64_t ring_bytes(uint32_t depth);

/* `sign` is 1 or -1. */
void resources_add(struct rtrs_resources *sum, struct rtrs_resources part, int sign);

/* path.c: a path's resources */

/* Returns a path that has no device yet, or NULL. */
struct path *path_new(struct rtrs_server *server, struct rdma_cm_id *id, uint16_t connections);
int path_create_queues(struct path *path, int completions, size_t message_bytes, unsigned access);
void path_init_links(struct path *path);
void connection_init(struct connection *connection, struct path *path, struct rdma_cm_id *id);

/* If `capacity.max_recv_wr` is 0, the queue pair uses the path's shared receive queue. */
int connection_create_queue_pair(struct connection *connection, struct ibv_qp_cap capacity);
void path_add_connection(struct connection *connection);
struct connection *path_find_connection(const struct path *path, uint32_t qp_number);

/* Call it once the path has no queue pair left. */
void path_free(struct path *path);

/* cm.c */
void cm_handle_events(struct watch *watch);
int cm_move(struct connection *connection, enum ibv_qp_state state);
int cm_accept(struct connection *connection, const void *reply, uint8_t reply_bytes);
void cm_log_rejection(const struct rdma_cm_id *id, const char *reason);
void cm_reject(struct rdma_cm_id *id, const void *reply, uint8_t reply_bytes); /* frees the ID */

/* backlog.c. Working returns whether requests are left. */
void backlog_add(struct path *path, struct rdma_cm_id *id);
void backlog_enter(struct path *path);
bool backlog_work(struct rtrs_server *server, uint64_t until_ms);
void backlog_drop(struct path *path);

/* slow_accept.c */
int slow_accept_start(struct connection *connection, const struct rdma_conn_param *parameters);

/* teardown.c */
enum teardown_need {
    TEARDOWN_NOTHING,
    TEARDOWN_POLLING, /* a path waits for its device */
    TEARDOWN_TIME,
};

void path_close(struct path *path, const char *reason);
void teardown_begin(struct path *path); /* of a closed path, once it is not accepting */
void path_returned(struct message *message);
void path_failed(struct message *message);
enum teardown_need teardown_work(struct rtrs_server *server, uint64_t until_ms);

/* session.c */
void session_add_path(struct rtrs_session *session, struct path *path);
void session_report_paths(const struct rtrs_session *session);
void sessions_sweep(struct rtrs_server *server, uint64_t now_ms);
void sessions_free_open(struct rtrs_server *server);

/* poller.c. Lending and taking back run on the server thread, which can take a path back only from
 * its own poller. The rest runs on the poller that holds the path. */
void poller_lend(struct rtrs_poller *poller, struct path *path);
void poller_take_back(struct path *path);
void poller_finish(struct message *message);
void poller_retire(struct message *message);
RARELY_CALLED void path_fail(struct path *path, const char *reason);
void path_mark_busy(struct path *path);
void path_mark_pending(struct path *path);
void connection_mark_pending(struct connection *connection);

/* Handles all completions that the path, or each of the session's paths, had when the call
 * began. */
void path_poll_until_empty(struct path *path);
void session_poll_until_empty(struct rtrs_session *session);

/* chain.c. Whether all the path's answers have been sent, and those sends have completed. */
bool path_has_sent_all(struct path *path);

/* RTRS, the RDMA transport of Linux's RNBD driver, in userspace: a server and a client that work
 * with each other and with the kernel's.
 *
 * RTRS carries requests of two kinds. A write sends a short message and a payload; a read sends a
 * message and gets a payload back. Both are answered with a status. What the messages mean is up to
 * the application.
 *
 * A client has one session with a server, over one or more paths (pairs of addresses). A path is a
 * set of connections. The server gives each path `queue_depth` buffers, called chunks, which the
 * client writes its requests into.
 *
 * Unless they say otherwise, functions return 0 or a negative errno, and write their outputs only
 * on success. Functions that free accept NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

#define RTRS_DEFAULT_PORT 1234
#define RTRS_MAX_QUEUE_DEPTH 512
#define RTRS_MAX_IO_BYTES (508 * 1024)
#define RTRS_MAX_MESSAGE_BYTES 512
#define RTRS_MAX_ACK_TIMEOUT 31
#define RTRS_REGIONS_PER_PATH 2
#define RTRS_NAME_SIZE 255 /* with the NUL */

enum rtrs_kind {
    RTRS_WRITE,
    RTRS_READ,
};

/* ---- Addresses ---- */

#define RTRS_ADDRESS_TEXT_SIZE 64

struct rtrs_address {
    struct sockaddr_storage socket; /* AF_INET, AF_INET6 or AF_IB */
};

/* Takes "192.0.2.1", "2001:db8::1", either with "ip:" in front, or "gid:fe80::2". A port follows a
 * colon, and then an address that has colons needs brackets: "gid:[fe80::2]:1234". GIDs work on
 * InfiniBand only, and their port is below 32768, because the kernel client cannot reach higher
 * ones. */
int rtrs_address_parse(const char *text, struct rtrs_address *address);

/* Writes the address without its port, as the kernel spells it: "ip:192.0.2.1". Returns `text`. */
const char *rtrs_address_format(char text[RTRS_ADDRESS_TEXT_SIZE],
                                const struct rtrs_address *address);

uint16_t rtrs_address_port(const struct rtrs_address *address);

/* Finds the addresses at which clients can reach a listener on `address`. For 0.0.0.0 and ::, these
 * are this host's routable addresses of that family that have an RDMA device. For any other
 * address, it is that address itself. Returns how many it wrote, at most `capacity`. */
int rtrs_address_expand(const struct rtrs_address *address, struct rtrs_address *found,
                        size_t capacity);

/* ---- Server ----
 *
 * The server runs one thread of its own, which accepts connections, registers memory and tears
 * paths down. Requests are served by the application's threads, each of which drives a poller. On
 * that path the library allocates nothing, copies no payload and shares no lock between pollers.
 *
 * Every path has its own protection domain, receive queues, completion queue and chunks. It gets
 * the chunks only once it has been admitted. A path that breaks the protocol is closed, and no
 * other.
 *
 * When a path fails, the client sends its unanswered requests again on another, and nothing marks
 * them as repeats. So if two paths of a session have received the same write, the server holds
 * back its answer until the other copy has been answered too, or dropped.
 *
 * The server consumes the asynchronous events of the devices that it uses. Where devices come and
 * go, call mallopt(M_ARENA_MAX, 1) before starting threads, or librdmacm 44 can lose a healthy one.
 */

struct rtrs_server;
struct rtrs_poller;
struct rtrs_session;

enum rtrs_keys {
    RTRS_KEYS_PLAIN,  /* the client can write to its chunks at any time */
    RTRS_KEYS_PER_IO, /* a chunk's key is revoked when a request arrives, and renewed with the
                         answer */
};

/* Chosen at random by a client for its session, and the same on all of its paths and reconnects. */
struct rtrs_client_id {
    uint8_t bytes[16];
};

/* A client that reconnects must be given the geometry that it had before. */
struct rtrs_geometry {
    uint32_t queue_depth;  /* 1 to RTRS_MAX_QUEUE_DEPTH */
    uint32_t max_io_bytes; /* a multiple of 4096, up to RTRS_MAX_IO_BYTES */
};

/* The RDMA device resources and the locked memory that paths use. */
struct rtrs_resources {
    uint64_t paths, queue_pairs, memory_regions, pinned_bytes;
};

/* A path that asks to be admitted. */
struct rtrs_peer {
    const char *name; /* the session's name; any text that the client likes */
    const char *address;
    struct rtrs_client_id client;
    struct rtrs_geometry geometry;
    bool is_known; /* `connecting` has exempted it from the limits on unauthenticated peers */
    struct rtrs_resources needs; /* what the path will use once it is admitted */
    /* What the client's live paths use, without the path that this one replaces. */
    struct rtrs_resources keeps;
};

/* A request stays valid until it is answered, even if its path closes. */
struct rtrs_request {
    enum rtrs_kind kind;
    uint32_t data_bytes; /* at most the geometry's max_io_bytes */
    /* A write's payload, or room for a read's. It is page-aligned, and with plain keys the client
     * can change it at any time. A read that succeeds sends all of it. */
    void *data;
    void *state; /* request_state_bytes for the application, out of the client's reach */
    /* With plain keys, a second buffer of the same size that the client cannot reach; otherwise
     * NULL. It is page-aligned, and takes memory only once it is used. */
    void *spare;
};

struct rtrs_server_ops {
    /* Server thread; optional. Called when a path begins to connect, and may change its geometry.
     * Nothing has been authenticated at this point, but a client's ID is a secret, so it can
     * identify a client that reconnects. Returns how many of that client's paths at a time are
     * exempt from the limits on unauthenticated peers. */
    unsigned (*connecting)(void *context, const struct rtrs_client_id *client, uint32_t connections,
                           struct rtrs_geometry *geometry);

    /* Server thread. Sets the session that the path joins, or refuses the path with a negative
     * errno, which becomes the answer to the client's requests. After -EINPROGRESS, the server
     * calls it again four times a second until the handshake times out. A session has one client at
     * a time, so admitting a new client closes the paths of the previous one. */
    int (*admit)(void *context, const struct rtrs_peer *peer, struct rtrs_session **session);

    /* Server thread; optional. Called after every `admit` that has set this session, and whenever
     * one of the session's paths closes or is freed. `held` includes the paths that are closing. */
    void (*paths_changed)(void *context, void *user, const struct rtrs_resources *held);

    /* The session's poller. `user` is the session's, and `message` is a private copy that is valid
     * during the call. Call rtrs_answer() once, now or later. */
    void (*request)(void *user, struct rtrs_request *request, const void *message,
                    size_t message_bytes);

    /* The session's poller; optional. The request's path has closed, and is freed once all its
     * requests have been answered. Do not answer within this call. */
    void (*abandoned)(struct rtrs_request *request);

    /* Server thread. Completes rtrs_session_end(): no callback will be given `user` again. */
    void (*session_ended)(void *context, void *user);

    /* Server thread; optional. Whether a client with this session name can take fused reads. On a
     * device that cannot invalidate keys, only such a client can be told why it is refused. */
    bool (*takes_fused_reads)(const char *name);
};

/* A limit or time that is left 0 takes the default in brackets. */
struct rtrs_server_config {
    const struct rtrs_server_ops *ops;
    void *context;
    struct rtrs_geometry geometry; /* [128, 128 KiB] */
    size_t request_state_bytes;
    uint32_t max_connections_per_path; /* [1025]; the kernel client opens 1 + its CPUs */
    uint32_t max_paths_per_session;    /* [16], including paths that are closing */
    /* Limits on the paths and connections that have not been admitted. One source address may use a
     * quarter of each, and can always have one whole path. The server lowers both limits to suit
     * the devices and the memlock limit. */
    uint32_t max_unadmitted_paths;       /* [256] */
    uint32_t max_unadmitted_connections; /* [8192] */
    /* [30000] after each connection, to ask for the next, be admitted or hear the refusal */
    uint32_t handshake_timeout_ms;
    uint32_t peer_timeout_ms; /* [30000] that a client may be silent, or not take its answers */
    /* The ToS byte of the server's packets. Unless it is set, RoCE answers in the client's. */
    bool sets_traffic_class;
    uint8_t traffic_class;
    /* 1 to 31: a packet is sent again after 4.096 us * 2^ack_timeout. [as the client's route says]
     */
    uint8_t ack_timeout;
};

int rtrs_server_new(const struct rtrs_server_config *config, struct rtrs_server **server);

/* Adds a listener, before rtrs_server_start(). Errors with a specific meaning:
 *   -ENODEV         this host has no RDMA device
 *   -EADDRNOTAVAIL  no RDMA device has that address
 *   -EADDRINUSE     the port is taken
 *   -ENOMEM         the memlock limit is too low for even one path
 *   -EIO            the device cannot create a queue pair
 *   -EOPNOTSUPP     the device cannot write with immediate data, or cannot change keys for each IO
 */
int rtrs_server_listen(struct rtrs_server *server, const struct rtrs_address *address,
                       enum rtrs_keys keys);

/* Use it after rtrs_server_listen() has returned -EADDRNOTAVAIL. It starts listening once a device
 * has the address. The server does the same by itself for a listener whose device is removed. */
int rtrs_server_listen_later(struct rtrs_server *server, const struct rtrs_address *address,
                             enum rtrs_keys keys);

/* Any thread, until the server stops. Whether the server listens at the address, on a device port
 * that is up. */
bool rtrs_server_is_up_at(const struct rtrs_server *server, const struct rtrs_address *address);

int rtrs_server_start(struct rtrs_server *server);

/* Any thread; for a watchdog. Wakes the server's thread, and returns a count that grows once that
 * thread has run. */
uint64_t rtrs_server_knock(struct rtrs_server *server);

/* Delivers no more requests, and closes each path once its answers have left, or after 10 s. It
 * waits until all requests have been answered, so the pollers must still be running. Sessions that
 * were told to end do so now. All other sessions stay valid, without paths. */
void rtrs_server_stop(struct rtrs_server *server);

/* Stops the server and frees it, with its remaining sessions. */
void rtrs_server_free(struct rtrs_server *server);

/* What one admitted path takes. Its pinned bytes include the most that a card needs for rings. */
struct rtrs_resources rtrs_path_resources(const struct rtrs_geometry *geometry,
                                          uint32_t connections);

/* What the listeners' devices and the memlock limit leave for admitted paths, after the budget for
 * unauthenticated peers. The server does not enforce it; that is up to `admit`. */
struct rtrs_resources rtrs_server_capacity(const struct rtrs_server *server);

/* Any thread. Makes a session that paths can be admitted to. `poller` serves all of them. */
int rtrs_session_new(struct rtrs_server *server, struct rtrs_poller *poller, void *user,
                     struct rtrs_session **session);

/* Before a path is admitted. Sessions with the same subject, such as a tenant's ID, share one bound
 * on their lines in the log. By default all do. The text must last until `session_ended`. */
void rtrs_session_set_log_subject(struct rtrs_session *session, const char *subject);

/* Call it within `admit`; it applies to the paths that are admitted from then on. A fused read
 * sends its payload and its answer in one RDMA operation, and leaves it to the client to invalidate
 * its buffer's key. Linux's client can do that from 6.12; an earlier client hangs. It is off by
 * default. Without it, a device that cannot invalidate keys closes the paths of Linux's client. */
void rtrs_session_fuse_reads(struct rtrs_session *session, bool fuses);

/* Any thread. Counts the admitted paths that have not begun to close. */
unsigned rtrs_session_live_paths(const struct rtrs_session *session);

/* Any thread, once; `admit` must not name the session after this. Paths that the client has not
 * closed within `linger_ms` are closed for it. Then the session is freed. */
void rtrs_session_end(struct rtrs_session *session, uint32_t linger_ms);

/* The poller's thread. `status` is 0 or a negative errno. The answer leaves with the next
 * rtrs_poller_run(), together with others. */
void rtrs_answer(struct rtrs_request *request, int status);

/* The poller's thread. In place of an answer, closes the path that brought a malformed message.
 * `reason` is logged later, so it should be a literal. */
void rtrs_reject(struct rtrs_request *request, const char *reason);

/* A poller is driven by one thread, like this:
 *
 *     for (;;) {
 *         if (!rtrs_poller_run(poller) && rtrs_poller_arm(poller))
 *             wait until rtrs_poller_fd(poller) is readable, or for other work;
 *         if (rtrs_poller_fd(poller) has become readable)
 *             rtrs_poller_wake(poller);
 *     }
 *
 * Watch the descriptor while busy too; edge-triggered watching is enough. The poller also answers
 * heartbeats, so its thread must never block. Free it after the server. */
int rtrs_poller_new(struct rtrs_poller **poller);
void rtrs_poller_free(struct rtrs_poller *poller);
int rtrs_poller_fd(const struct rtrs_poller *poller);
void rtrs_poller_wake(struct rtrs_poller *poller);

/* Delivers requests and sends answers. Returns whether anything arrived. */
bool rtrs_poller_run(struct rtrs_poller *poller);

/* Returns whether it is safe to sleep: nothing is waiting, and the descriptor will tell of more. */
bool rtrs_poller_arm(struct rtrs_poller *poller);

/* ---- Client ----
 *
 * A client has no thread and belongs to one thread at a time, which must call rtrs_client_run()
 * every few seconds to answer heartbeats. The server can write to the client's buffers for as long
 * as a path is up. */

#define RTRS_MAX_CLIENT_PATHS 6

struct rtrs_client;

enum rtrs_policy {
    RTRS_MIN_INFLIGHT, /* the path with the fewest unanswered requests */
    RTRS_ROUND_ROBIN,
    RTRS_MIN_LATENCY, /* the path whose last heartbeat came back soonest */
};

/* A limit or time that is left 0 takes the default in brackets. */
struct rtrs_client_config {
    const char *name; /* 1 to 254 bytes */
    struct {
        struct rtrs_address source; /* optional */
        struct rtrs_address destination;
    } paths[RTRS_MAX_CLIENT_PATHS];
    unsigned path_count;
    enum rtrs_policy policy;
    uint32_t io_connections;     /* [1] per path, up to 4095, beside the one for heartbeats */
    uint32_t connect_timeout_ms; /* [30000] for each connection, and then for admission */
    uint32_t heartbeat_ms;       /* [5000] */
    uint32_t peer_timeout_ms;    /* [30000] of silence before a path counts as failed */
    uint32_t reconnect_delay_ms; /* [1000] between attempts, which never stop */
};

/* One request. Take it from the client, fill it in and submit it. */
struct rtrs_call {
    enum rtrs_kind kind;
    uint32_t data_bytes;
    void *data; /* set by the client: max_io_bytes of registered memory */
    /* Runs inside rtrs_client_run(), and may submit calls. The status is the server's, or -EIO if
     * the path failed and no other was up. The call goes back to the client when this returns. */
    void (*done)(struct rtrs_call *call, int status);
    void *user;
};

struct rtrs_path_stats {
    bool connected;
    uint32_t inflight;
    uint64_t requests;   /* sent on this path */
    uint64_t failovers;  /* requests that it left unanswered and another path took over */
    uint64_t reconnects; /* successful ones only */
    uint64_t latency_ns; /* of the last heartbeat */
};

/* Connects every path. If any cannot be connected, fails with the error of the first that could
 * not. */
int rtrs_client_open(const struct rtrs_client_config *config, struct rtrs_client **client);

/* Unanswered calls are dropped without their `done`. */
void rtrs_client_close(struct rtrs_client *client);

/* The server's geometry, within this library's limits. */
struct rtrs_geometry rtrs_client_geometry(const struct rtrs_client *client);

/* Returns an unused call, or NULL while all `queue_depth` are in use. */
struct rtrs_call *rtrs_client_take_call(struct rtrs_client *client);

/* Copies the message and sends the call. On -EMSGSIZE, or -ENOTCONN when no path is up, the call
 * goes back to the client at once. */
int rtrs_client_submit(struct rtrs_client *client, struct rtrs_call *call, const void *message,
                       size_t message_bytes);

/* Waits up to `timeout_ms` for something to happen, and handles it: answers, heartbeats, failover
 * and reconnection. Returns the number of calls that it completed. */
unsigned rtrs_client_run(struct rtrs_client *client, uint32_t timeout_ms);

/* `path` is an index into the configuration's `paths`. */
struct rtrs_path_stats rtrs_client_path_stats(const struct rtrs_client *client, unsigned path);

#ifdef __cplusplus
}
#endif

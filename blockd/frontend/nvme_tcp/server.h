/* NVMe over TCP: an implementation of transport/nvme_queue.h. Each queue is one connection. The
 * server's one thread serves it until it has been admitted, and then its session's worker does,
 * through its ring. In an admission, `transport_session` is a struct nvme_tcp_session. */
#pragma once

#include "auth/nvme_tls.h"
#include "blockd/frontend/sockets/server.h"
#include "blockd/ring.h"
#include "transport/nvme_queue.h"

enum {
    NVME_TCP_MAX_NEGOTIATING = 1024
};

/* Connections, and the most memory that their buffers can take. */
struct nvme_tcp_usage {
    uint64_t connections, buffer_bytes;
};

/* All run on the server's thread. */
struct nvme_tcp_ops {
    /* Gives the key that the identity names, and the generation of its session's secrets that the
     * key belongs to. -ENOENT unless that key is valid now. */
    int (*find_key)(void *context, const struct nvme_tls_identity *identity,
                    uint8_t key[NVME_TLS_KEY_BYTES], uint64_t *generation);

    /* A connection counts from its admission until its memory has been freed. */
    void (*usage_changed)(void *context, void *user, const struct nvme_tcp_usage *usage);

    /* An ended session has lost its last connection, and is freed. */
    void (*session_ended)(void *context, void *user);
};

struct nvme_tcp_server;
struct nvme_tcp_session;

int nvme_tcp_server_new(const struct nvme_tcp_ops *ops, void *context,
                        const struct nvme_config *commands, struct nvme_tcp_server **server);

/* For listening and starting. */
struct socket_server *nvme_tcp_server_sockets(struct nvme_tcp_server *server);

/* Closes all connections and waits for their IO, so the workers must still be running. */
void nvme_tcp_server_free(struct nvme_tcp_server *server);

/* From any thread. The session's queues are served through that ring. */
int nvme_tcp_session_new(struct nvme_tcp_server *server, struct ring *ring, void *user,
                         const char *log_subject, struct nvme_tcp_session **session);

/* From any thread, once. The session's connections are closed after that time. */
void nvme_tcp_session_end(struct nvme_tcp_session *session, uint32_t linger_ms);

/* What that many controllers take, with a total of `io_queues` between them. */
struct nvme_tcp_usage nvme_tcp_usage_of(uint32_t queue_depth, uint32_t max_io_bytes,
                                        unsigned controllers, unsigned io_queues);

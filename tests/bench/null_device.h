/* An RDMA device that costs next to nothing, beneath the transport's real paths. It stands where a
 * card's driver does: behind ibv_poll_cq(), ibv_post_send() and ibv_post_srq_recv(). */
#pragma once

#include "transport/rtrs.h"

enum {
    NULL_DEPTH = 32,
    NULL_IO_BYTES = 4096,
};

struct null_path;

/* An admitted path of a new session, with fused reads. */
struct null_path *null_path_new(struct rtrs_poller *poller, const struct rtrs_server_config *config,
                                void *user);

/* Puts a request into a chunk, where it stays. */
void null_path_place(struct null_path *path, unsigned tag, enum rtrs_kind kind, const void *message,
                     size_t message_bytes);

/* All the chunks' requests arrive. */
void null_path_ring(struct null_path *path);

/* From now on an answered chunk's request arrives again at once, if `refill` says so. */
void null_path_repeat(struct null_path *path, bool (*refill)(unsigned tag));

/* Counts the answers that report success, over all paths. */
uint64_t null_answer_count(void);

/* What import and export share: an NBD attachment of their own, which is removed again however they
 * end, and a window of requests on it, which outlasts a restart or a failover of the node. */
#pragma once

#include "cli/core/command.h"
#include "cli/output/progress.h"
#include "host/drivers/nbd_connect.h"

enum {
    TRANSFER_BLOCK_BYTES = 4096,
    TRANSFER_CHUNK_BYTES = 1024 * 1024,
    TRANSFER_CHUNKS = 8,
};

struct chunk {
    uint64_t offset;
    size_t bytes;
    bool is_pending; /* sent, and not yet awaited */
    unsigned unanswered;
    int failure; /* an errno, or 0 */
    uint8_t data[TRANSFER_CHUNK_BYTES];
};

struct transfer {
    struct invocation *call;
    struct attachment_key key;
    struct attachment attachment;
    struct nbd_handle *handle;
    struct chunk *chunks;
    uint64_t size_bytes; /* of the volume */
    uint64_t data_bytes; /* moved so far */
    struct progress progress;
    /* Makes a chunk's requests, which must be safe to repeat, and returns libnbd's result. Until it
     * is set, a connection that breaks is a failure. */
    int64_t (*request)(struct nbd_handle *handle, struct chunk *chunk);
    uint64_t give_up_ms; /* during an outage, or 0 */
    bool has_told_of_outage;
    unsigned reconnects;
};

/* From here on, SIGINT, SIGTERM and SIGHUP make the steps below fail, and not the program end. */
struct transfer transfer_begin(struct invocation *call, const char *attachment_name);
int transfer_attach(struct transfer *transfer, const char *mode);
int transfer_connect(struct transfer *transfer);

/* Detaches, if `attachment.created`. Returns the first failure, beginning with `result`. */
int transfer_end(struct transfer *transfer, int result);

/* Counts a request for the chunk. Pass the result to the nbd_aio_ call, and that one's result on.
 */
nbd_completion_callback chunk_request(struct chunk *chunk);
int transfer_check(struct transfer *transfer, int64_t libnbd_result);

/* Has `request` make the chunk's requests, and again on each new connection until it is awaited. */
int transfer_send(struct transfer *transfer, struct chunk *chunk);

/* Waits until the chunk's requests have been answered, for an hour at most. */
int transfer_await(struct transfer *transfer, struct chunk *chunk);

/* Finds the first run of data from `*start` on, which is the volume's size if there is none. */
int transfer_find_data(struct transfer *transfer, uint64_t *start, uint64_t *end);

/* One step of that on a local server, since its wait has no bound. It moves an empty range past
 * holes, widens it over the data that follows if it meets any, and returns libnbd's result. */
int find_data_once(struct nbd_handle *handle, uint64_t size_bytes, uint64_t range[2]);

/* Fails after a signal. */
int transfer_go_on(struct transfer *transfer);

/* The first run of blocks that are not all zeros, from `*start` on. Returns its length, or 0. */
size_t chunk_find_data(const struct chunk *chunk, size_t *start);

void transfer_report(const struct transfer *transfer, const char *verb);

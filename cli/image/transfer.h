/* What import and export share. Each has an NBD attachment of its own, which is removed however the
 * command ends. It keeps several requests in flight, and sends them again after a restart or a
 * failover of the node. */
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
    /* Sends a chunk's requests, which must be safe to repeat, and returns libnbd's result. While
     * this is NULL, a broken connection is a failure and is not reconnected. */
    int64_t (*request)(struct nbd_handle *handle, struct chunk *chunk);
    uint64_t give_up_ms; /* during an outage, or 0 */
    bool has_reported_outage;
    unsigned reconnects;
};

/* From here on, SIGINT, SIGTERM and SIGHUP do not end the program, but make the functions below
 * fail. */
struct transfer transfer_init(struct invocation *call, const char *attachment_name);
int transfer_attach(struct transfer *transfer, const char *mode);
int transfer_connect(struct transfer *transfer);

/* Detaches, if `attachment.created`. Returns `result` if that is a failure, and otherwise the
 * result of the detach. */
int transfer_end(struct transfer *transfer, int result);

/* chunk_request() counts a request for the chunk, and gives the callback for an nbd_aio_ call. Pass
 * the result of that call to transfer_check(). */
nbd_completion_callback chunk_request(struct chunk *chunk);
int transfer_check(struct transfer *transfer, int64_t libnbd_result);

/* Sends the chunk's requests with `request`. They are sent again on each new connection, until
 * transfer_await() has returned. */
int transfer_send(struct transfer *transfer, struct chunk *chunk);

/* Waits until the chunk's requests have been answered, for an hour at most. */
int transfer_await(struct transfer *transfer, struct chunk *chunk);

/* Finds the first run of data from `*start` on. If there is none, both offsets become the volume's
 * size. */
int transfer_find_data(struct transfer *transfer, uint64_t *start, uint64_t *end);

/* One step of the same search, only for a local server, since it waits without a limit. It takes an
 * empty range, moves it past holes, and widens it over any data that follows. Returns libnbd's
 * result. */
int find_data_once(struct nbd_handle *handle, uint64_t size_bytes, uint64_t range[2]);

/* Fails if a signal has come. */
int transfer_check_signal(struct transfer *transfer);

/* Finds the first run of blocks that are not all zeros, from `*start` on. Returns its length, or
 * 0. */
size_t chunk_find_data(const struct chunk *chunk, size_t *start);

void transfer_report(const struct transfer *transfer, const char *verb);

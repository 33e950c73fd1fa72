/* A dedicated session for the scratch volume. The host's other volumes are not in it, and the agent
 * leaves it alone, so it can have whatever paths and kind of reads a step needs. */
#pragma once

#include "cli/bench/bench.h"
#include "cli/bench/load.h"
#include "host/drivers/paths.h"

struct path_list {
    unsigned count;
    struct offered_path paths[PATHS_MAX];
};

struct session {
    struct bench *bench;
    struct mapping_request request;
    struct attachment attachment;
    struct path_list offered;
    struct device device;
    struct load_target target;
    unsigned path_count;
    struct kernel_path paths[PATHS_MAX]; /* as they were when the device was opened */
};

/* Attaches the volume, and fills in `offered`. If it fails, the error is the command's. Call
 * session_end() whether or not this succeeds. */
int session_begin(struct session *session, struct bench *bench, enum fused_reads fused_reads);

/* Maps the volume over these paths and no others, and opens the device as `target`. -ENOTSUP if the
 * node or this host does not serve such a session. */
int session_open(struct session *session, const struct path_list *wanted, struct error *error);

/* Appends to the array what the kernel has counted on each path since the open. Fails if a path has
 * lost its connection meanwhile, or if the paths have read or written less than `least_bytes`. */
int session_count_traffic(const struct session *session, uint64_t least_bytes, json_t *traffic,
                          struct error *error);

/* Unmaps and detaches. Returns `result` if that is a failure, and else its own. */
int session_end(struct session *session, int result);

/* After a step that may have left IO under way, and before session_end(). */
void session_abandon(const struct session *session);

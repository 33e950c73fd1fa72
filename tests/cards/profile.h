/* What a card does, as read from its profile. A line there is "NAME VALUE... # SOURCE", where NAME
 * is a field below, or "include" to read another profile of the same folder. */
#pragma once

#include <stdbool.h>

struct rings;

/* A field that the profile leaves out is 0. An error is what the provider returns, sign and all. */
struct profile {
    const struct rings *rings; /* how the provider rounds and lays out its queues */
    int vendor_id;
    int iwarp; /* the CM connects queue pairs, and a message that finds no receive is fatal */
    int qp_command_us;
    int send_completion_ms; /* by which receives may overtake the completion of a send */

    int max_qp_wr, max_cqe;
    int max_sge, max_recv_sge, max_sge_rd, max_inline;
    int max_srq_wr, max_srq_sge; /* 0 if it has no SRQ */
    int max_qp_rd_atom, max_qp_init_rd_atom;
    int lowers_read_depth; /* to max_qp_init_rd_atom, where others refuse a higher one */

    int claims_windows; /* IBV_DEVICE_MEM_WINDOW */
    int has_alloc_mw;
    int reports_last_wqe; /* of a queue pair that has an SRQ; no card does for the others */

    int opcodes;          /* a bit for each that ibv_post_send() takes */
    int opcode_error;     /* for the others */
    int full_error;       /* for a request that its queue has no room for */
    int size_error;       /* for too many SGEs, or too much inline data */
    int early_send_error; /* on a queue pair that has never been ready to send */
    int doorbell_error;   /* likewise, but only for the first request, which stays queued */
    int late_send_error;  /* on a queue pair in the error state */
    int late_recv_error;  /* likewise */
    int read_needs_remote_write;
    int accept_awaits_peer, destroy_awaits_peer;
    int srq_needs_sge;
    int keeps_stale_length;  /* a request with no SGE gets the length of the one before it */
    int uses_first_sge;      /* of a plain WRITE or a READ, even if num_sge is 0 */
    int divides_by_mtu;      /* in ibv_post_send(), even before the MTU is set */
    int peeks_at_write_send; /* reads the first SGEs of a chain of a WRITE and a SEND, if any */
};

extern struct profile card;

/* Ends the process if the file is not a valid profile. */
void profile_read(const char *path);

const char *opcode_name(unsigned opcode);

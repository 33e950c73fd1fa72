#include "host/drivers/rnbd_fused_reads.h"

enum client_support {
    CLIENT_HANGS,
    CLIENT_UNCHECKED,
    CLIENT_CHECKED,
};

/* After a fused read, the client has to invalidate the key of its own buffer. Until Linux's commit
 * 8c8dd4e13bd5, in 6.12, that logged a warning and leaked the request. */
#define FIRST_SERIES KERNEL_SERIES(6, 12)

/* The client's comments still call that case the server's fault, so a later series may stop
 * handling it. Before you add a series, read drivers/infiniband/ulp/rtrs/rtrs-clt.c: a read that is
 * answered with RTRS_IO_RSP_IMM has to reach rtrs_inv_rkey() in complete_rdma_req(), end in
 * rtrs_clt_inv_rkey_done(), and have its receive posted again. docs/storage-node.md lists the
 * releases that were read. */
static const struct {
    unsigned long major, minor;
} checked_series[] = {
    {6, 12}, {6, 16}, {6, 17}, {6, 18}, {6, 19}, {7, 0}, {7, 1}, {7, 2}, {7, 3},
};

static enum client_support support_of(const char *release)
{
    unsigned long series = kernel_series_of(release);

    if (series < FIRST_SERIES)
        return CLIENT_HANGS;
    for (size_t i = 0; i < ARRAY_COUNT(checked_series); i++) {
        if (KERNEL_SERIES(checked_series[i].major, checked_series[i].minor) == series)
            return CLIENT_CHECKED;
    }
    return CLIENT_UNCHECKED;
}

int rnbd_choose_fused_reads(enum fused_reads wish, const char *release, struct error *error)
{
    enum client_support support = support_of(release);

    if (wish == FUSED_READS_ALWAYS && support == CLIENT_HANGS)
        return error_set(error, -ENOTSUP,
                         "fused reads would hang this machine, whose Linux is older than 6.12");
    return wish == FUSED_READS_ALWAYS || (wish == FUSED_READS_AUTO && support == CLIENT_CHECKED);
}

bool rnbd_needs_fused_reads(const struct attachment *attachment)
{
    return json_is_true(json_object_get(attachment->details, "needs_fused_reads"));
}

int rnbd_refuse_plain_reads(const char *release, struct error *error)
{
    static const char *const remedies[] = {
        [CLIENT_HANGS] = "run Linux 6.12 on this host",
        [CLIENT_UNCHECKED] = "run Linux 6.12 on this host or ask for fused reads on its unchecked "
                             "kernel (berthctl's --fused-reads, or `fused_reads = always`)",
        [CLIENT_CHECKED] = "turn fused reads on for this host",
    };

    return error_set(error, -ENOTSUP,
                     "the storage node's RDMA card cannot invalidate keys, so it serves RNBD only "
                     "with fused reads; install rdma-core 47 or later on the node, %s, or use the "
                     "protocol nvme-rdma",
                     remedies[support_of(release)]);
}

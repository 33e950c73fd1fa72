#include "host/drivers/rnbd_fused_reads.h"

#include <pthread.h>
#include <sys/utsname.h>

enum client_support {
    CLIENT_HANGS,
    CLIENT_UNCHECKED,
    CLIENT_CHECKED,
};

struct series {
    unsigned long major, minor;
};

/* After a fused read, the client has to invalidate the key of its own buffer. Until Linux's commit
 * 8c8dd4e13bd5, in 6.12, that logged a warning and leaked the request. */
static const struct series first_series = {6, 12};

/* The client's comments still call that case the server's fault, so a later series may stop
 * handling it. Before you add a series, read drivers/infiniband/ulp/rtrs/rtrs-clt.c: a read that is
 * answered with RTRS_IO_RSP_IMM has to reach rtrs_inv_rkey() in complete_rdma_req(), end in
 * rtrs_clt_inv_rkey_done(), and have its receive posted again. docs/storage-node.md lists the
 * releases that were read. */
static const struct series checked_series[] = {
    {6, 12}, {6, 16}, {6, 17}, {6, 18}, {6, 19}, {7, 0}, {7, 1}, {7, 2}, {7, 3},
};

static enum client_support support_of(const char *release)
{
    char *rest;
    unsigned long major = strtoul(release, &rest, 10);

    if (*rest != '.')
        return CLIENT_HANGS;
    unsigned long minor = strtoul(rest + 1, NULL, 10);
    if (major < first_series.major || (major == first_series.major && minor < first_series.minor))
        return CLIENT_HANGS;
    for (size_t i = 0; i < ARRAY_COUNT(checked_series); i++) {
        if (checked_series[i].major == major && checked_series[i].minor == minor)
            return CLIENT_CHECKED;
    }
    return CLIENT_UNCHECKED;
}

static struct utsname running_kernel;

static void read_running_kernel(void)
{
    uname(&running_kernel);
}

const char *running_kernel_release(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, read_running_kernel);
    return running_kernel.release;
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

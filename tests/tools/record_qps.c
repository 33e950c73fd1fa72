/* For LD_PRELOAD: appends "CLASS TIMEOUT" to the file $QP_RECORD for each queue pair that becomes
 * ready to send, as the device reports them. No tool shows either from outside the process. */
#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void record(struct ibv_qp *qp)
{
    int fd = open(getenv("QP_RECORD") ?: "", O_WRONLY | O_APPEND | O_CLOEXEC);
    struct ibv_qp_init_attr initial;
    struct ibv_qp_attr present;

    if (fd < 0 ||
        ibv_query_qp(qp, &present, IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_DEST_QPN, &initial) != 0)
        abort();
    /* The node tries out each device with a queue pair that is connected to itself. */
    if (present.dest_qp_num != qp->qp_num)
        dprintf(fd, "%u %u\n", present.ah_attr.grh.traffic_class, present.timeout);
    close(fd);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    typeof(ibv_modify_qp) *real = dlsym(RTLD_NEXT, "ibv_modify_qp");
    int r = real(qp, attr, attr_mask);

    if (r == 0 && (attr_mask & IBV_QP_STATE) && attr->qp_state == IBV_QPS_RTS)
        record(qp);
    return r;
}

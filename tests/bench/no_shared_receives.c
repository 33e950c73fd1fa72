/* For LD_PRELOAD: a device without shared receive queues, and with no other cost. */
#include <errno.h>
#include <infiniband/verbs.h>

#include "common/macros.h"

struct ibv_srq *ibv_create_srq(UNUSED struct ibv_pd *pd,
                               UNUSED struct ibv_srq_init_attr *attributes)
{
    errno = EOPNOTSUPP;
    return NULL;
}

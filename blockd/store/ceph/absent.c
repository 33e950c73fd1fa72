/* Built instead of the Ceph store if librbd's headers are missing. */
#include "blockd/store/ceph/type.h"
#include "common/macros.h"

int ceph_pool_open(const struct pool_config *config, UNUSED const struct pool_context *context,
                   UNUSED struct pool **pool, struct error *error)
{
    return error_set(error, -ENOTSUP,
                     "pool %s is in Ceph, and this berth-blockd was built without; "
                     "install librbd-dev and build it again",
                     config->name);
}

#include "blockd/control/rpc/errors.h"

#include <string.h>

#include "blockd/store/store.h"
#include "common/log_limit.h"

int rpc_report_failure_about(struct http_exchange *exchange, const char *log_subject, int status)
{
    if (exchange->problem.status)
        return status;
    if (status == STORE_TAKEN_OVER)
        return http_fail(exchange, 409, "conflict", "Another node has taken the volume over.");
    if (status == -ENOLINK || status == -ESHUTDOWN)
        return http_fail(exchange, 503, "pool_unavailable", "Ceph does not answer.");
    if (status == POOL_MISSING)
        return http_fail(exchange, 503, "pool_missing", "The pool is missing.");
    if (status == STORE_DAMAGED)
        return http_fail(exchange, 409, "data_damaged", "The data is gone, in whole or in part.");
    bool lacks_space = status == -ENOSPC || status == -EDQUOT;
    log_error_about(lacks_space ? log_subject : "failed changes", "cannot change %s: %s",
                    exchange->parameters[0] ?: "the node", strerror(-status));
    if (lacks_space)
        return http_fail(exchange, 507, "no_space", "The storage node is out of space.");
    return http_fail(exchange, 500, "store_failed", "The node's storage failed: %s.",
                     strerror(-status));
}

int rpc_report_failure(struct http_exchange *exchange, int status)
{
    return rpc_report_failure_about(exchange, "requests of berth-api", status);
}

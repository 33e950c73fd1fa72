#include "api/catalog/tenant_defaults.h"
#include "api/http/reply.h"
#include "api/ops/tenant_defaults.h"
#include "api/rest/handlers.h"

int get_tenant_defaults(struct request *request)
{
    struct tenant_defaults defaults;

    return tenant_defaults_load(request->op.db, &defaults)
               ?: reply_record(request, 200, &tenant_defaults_type, SHOWN, &defaults);
}

int update_tenant_defaults(struct request *request)
{
    struct tenant_defaults defaults;
    int r = tenant_defaults_load(request->op.db, &defaults)
                ?: request_read_record(request, &tenant_defaults_type, SET_BY_PATCH, &defaults);

    return r ?: tenant_defaults_change(&request->op, &defaults) ?: get_tenant_defaults(request);
}

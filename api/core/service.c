#include "api/core/service.h"

#include "api/catalog/run_time.h"
#include "api/core/loss.h"

int service_open(struct service *service, const char *catalog_place, struct error *error)
{
    struct catalog *catalog = &service->catalog;

    latch_init(&service->closing);
    callers_init(&service->callers);
    inflight_init(&service->inflight);
    shared_call_init(&service->nodes.local_status);
    service->nodes.catalog = catalog;
    service->nodes.silence_max_ms =
        MIN(service_node_timeout_seconds(service) * 1000, NODE_STATUS_TIMEOUT_MS);
    int r = catalog_open(catalog, catalog_place, error);
    if (r < 0)
        return r;
    r = catalog_write(catalog, catalog_start(db) ?: run_time_start(catalog) ?: loss_catch_up(db));
    return r < 0 ? error_set(error, r, "cannot write to the catalog %s: %s",
                             catalog->is_shared ? "in PostgreSQL" : catalog_place, strerror(-r))
                 : 0;
}

void service_close(struct service *service)
{
    catalog_close(&service->catalog);
    shared_call_done(&service->nodes.local_status);
    callers_free(&service->callers);
}

#include "api/http/statuses.h"

#include "common/macros.h"
#include "common/text.h"

static const struct {
    unsigned status;
    const char *code;
} statuses[] = {
    {400, "invalid_page_token"},
    {400, "invalid_request"},
    {400, "not_supported"},
    {401, "unauthenticated"},
    {403, "forbidden"},
    {403, "tenant_suspended"},
    {404, "not_found"},
    {409, "abilities_unknown"},
    {409, "attachment_differs"},
    {409, "data_missing"},
    {409, "in_use"},
    {409, "limit_reached"},
    {409, "name_taken"},
    {409, "no_common_protocol"},
    {409, "no_nbd_listener"},
    {409, "no_nvme_listener"},
    {409, "no_rdma_listener"},
    {409, "no_secrets"},
    {409, "node_retired"},
    {409, "operation_in_progress"},
    {409, "qos_unenforceable"},
    {409, "quota_exceeded"},
    {409, "reservation_exceeded"},
    {409, "session_live"},
    {409, "unknown_generation"},
    {409, "volume_damaged"},
    {409, "volume_failed"},
    {409, "volume_lost"},
    {409, "writer_conflict"},
    {412, "precondition_failed"},
    {422, "size_unsupported"},
    {429, "rate_limited"},
    {503, "catalog_mismatch"},
    {503, "catalog_unavailable"},
    {503, "node_busy"},
    {503, "node_failed"},
    {503, "node_unavailable"},
    {503, "pool_missing"},
    {507, "catalog_full"},
    {507, "no_space"},
};

unsigned status_of_code(const char *code)
{
    for (size_t i = 0; i < ARRAY_COUNT(statuses); i++) {
        if (text_equals(code, statuses[i].code))
            return statuses[i].status;
    }
    return 500;
}

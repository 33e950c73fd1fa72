/* The admin commands. */
#include "blockd/frontend/nvme/internal.h"

enum {
    NOT_ABORTED = 1
};

/* The transport has noted the command's arrival, and nothing more is needed. */
static uint16_t keep_alive(UNUSED struct nvme_request *request, UNUSED uint64_t *result)
{
    return 0;
}

static uint16_t decline_abort(UNUSED struct nvme_request *request, uint64_t *result)
{
    *result = NOT_ABORTED;
    return 0;
}

static const struct {
    nvme_handler *handle;
    uint8_t opcode;
    bool needs_session;
} commands[] = {
    {log_page_get, nvme_admin_get_log_page, false}, {identify, nvme_admin_identify, false},
    {decline_abort, nvme_admin_abort_cmd, true},    {feature_set, nvme_admin_set_features, false},
    {feature_get, nvme_admin_get_features, false},  {events_await, nvme_admin_async_event, true},
    {keep_alive, nvme_admin_keep_alive, false},
};

uint16_t admin_handle(struct nvme_request *request, uint64_t *result)
{
    if (!controller_is_running(controller_of(request)))
        return OUT_OF_SEQUENCE;
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
        if (commands[i].opcode == request->sqe.opcode &&
            (session_of(request) || !commands[i].needs_session))
            return commands[i].handle(request, result);
    }
    return INVALID_OPCODE;
}

void admin_list_effects(struct nvme_cmd_effects_log *log)
{
    for (size_t i = 0; i < ARRAY_COUNT(commands); i++)
        log->acs[commands[i].opcode] = htole32(NVME_CMD_EFFECTS_CSUPP);
}

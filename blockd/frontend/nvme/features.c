/* Get Features and Set Features. */
#include "blockd/frontend/nvme/internal.h"

enum {
    SELECT_SHIFT = 8,
    SELECT_MASK = 7,
    SAVE_SHIFT = 31,
    NO_QUEUE_COUNT = 0xffff,
    EXTENDED_HOST_ID = 1,
};

/* The result holds the numbers of submission queues and of completion queues, each less one. */
static uint16_t count_queues(struct nvme_request *request, uint64_t *result)
{
    uint32_t last = MAX(controller_allowed_io_queues(request->queue), 1) - 1;

    *result = last << 16 | last;
    return 0;
}

/* The first grant holds until the controller is reset. */
static uint16_t grant_queues(struct nvme_request *request, uint64_t *result)
{
    const struct nvme_target *target = target_of(request);
    uint32_t counts = le32toh(request->sqe.cdw11);
    unsigned wanted = MIN(counts >> 16, (uint16_t)counts) + 1;

    if (counts >> 16 == NO_QUEUE_COUNT || (uint16_t)counts == NO_QUEUE_COUNT)
        return INVALID_FIELD;
    if (!controller_allowed_io_queues(request->queue))
        controller_allow_io_queues(
            request->queue,
            target->ops->grant_queues(target->node, session_of(request), request->queue, wanted));
    return controller_allowed_io_queues(request->queue) ? count_queues(request, result)
                                                        : NVME_SC_INTERNAL;
}

static uint16_t leave_to_server(struct nvme_request *request, nvme_handler *handle)
{
    if (!session_of(request))
        return INVALID_FIELD;
    nvme_handle_on_server(request, handle);
    return ANSWERED_LATER;
}

/* The features that every controller must have, and that mean nothing here. */
static bool is_always_zero(const struct nvme_request *request, uint8_t feature)
{
    return session_of(request) &&
           (feature == NVME_FEAT_FID_ARBITRATION || feature == NVME_FEAT_FID_POWER_MGMT ||
            feature == NVME_FEAT_FID_TEMP_THRESH || feature == NVME_FEAT_FID_ERR_RECOVERY ||
            feature == NVME_FEAT_FID_WRITE_ATOMIC);
}

static bool has_cache(const struct nvme_request *request)
{
    return session_of(request) && target_of(request)->has_cache;
}

static uint16_t get_host_id(struct nvme_request *request)
{
    if (!(le32toh(request->sqe.cdw11) & EXTENDED_HOST_ID))
        return INVALID_FIELD;
    if (request->data_bytes != UUID_BYTES)
        return INVALID_LENGTH;
    memcpy(request->data, queue_of(request)->host_id, UUID_BYTES);
    return 0;
}

uint16_t feature_get(struct nvme_request *request, uint64_t *result)
{
    uint8_t feature = le32toh(request->sqe.cdw10);

    if ((le32toh(request->sqe.cdw10) >> SELECT_SHIFT & SELECT_MASK) !=
        NVME_GET_FEATURES_SEL_CURRENT)
        return INVALID_FIELD;
    memset(request->data, 0, request->data_bytes);
    switch (feature) {
    case NVME_FEAT_FID_NUM_QUEUES:
        return leave_to_server(request, count_queues);
    case NVME_FEAT_FID_ASYNC_EVENT:
        *result = controller_of(request)->event_mask;
        return 0;
    case NVME_FEAT_FID_KATO:
        *result = controller_of(request)->keep_alive_ms;
        return 0;
    case NVME_FEAT_FID_VOLATILE_WC:
        *result = has_cache(request);
        return has_cache(request) ? 0 : INVALID_FIELD;
    case NVME_FEAT_FID_HOST_ID:
        return get_host_id(request);
    default:
        return is_always_zero(request, feature) ? 0 : INVALID_FIELD;
    }
}

uint16_t feature_set(struct nvme_request *request, UNUSED uint64_t *result)
{
    struct controller *controller = controller_of(request);
    uint32_t value = le32toh(request->sqe.cdw11);
    uint8_t feature = le32toh(request->sqe.cdw10);

    if (le32toh(request->sqe.cdw10) >> SAVE_SHIFT)
        return NVME_REFUSED(NVME_SPECIFIC(NVME_SC_FEATURE_NOT_SAVEABLE));
    switch (feature) {
    case NVME_FEAT_FID_NUM_QUEUES:
        return leave_to_server(request, grant_queues);
    case NVME_FEAT_FID_ASYNC_EVENT:
        controller->event_mask = value;
        events_announce(controller);
        return 0;
    case NVME_FEAT_FID_KATO:
        controller->keep_alive_ms = value ?: controller->keep_alive_ms;
        return value ? 0 : NVME_REFUSED(NVME_SC_KAT_INVALID);
    case NVME_FEAT_FID_HOST_ID:
        return OUT_OF_SEQUENCE; /* Connect has set it */
    default:
        if (is_always_zero(request, feature) ||
            (feature == NVME_FEAT_FID_VOLATILE_WC && has_cache(request)))
            return NVME_REFUSED(NVME_SPECIFIC(NVME_SC_FEATURE_NOT_CHANGEABLE));
        return INVALID_FIELD;
    }
}

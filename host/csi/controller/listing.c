#include "host/csi/controller/listing.h"

#include "host/csi/capability.h"
#include "host/csi/controller/parameters.h"
#include "host/csi/controller/tenant.h"
#include "host/csi/health.h"
#include "host/csi/methods.h"

enum {
    PAGE_TOKEN_MAX_BYTES = 512,
    NODES_MAX = 256,
};

/* Its pointers lead into the struct itself, and into the API's JSON for the volume. */
struct volume_message {
    Csi__VolumeResponse response;
    Csi__Volume volume;
    char handle[HANDLE_SIZE], source_handle[HANDLE_SIZE];
    Csi__Source source;
    Csi__Reference reference;
    Csi__VolumeStatus status;
    Csi__Condition condition;
    char *nodes[NODES_MAX];
};

static void describe_status(struct volume_message *message, const json_t *volume)
{
    Csi__VolumeStatus *status = message->response.status = &message->status;
    const json_t *attachment;
    size_t index;

    csi__volume_status__init(status);
    message->condition = health_condition(health_describe(health_of(volume)));
    status->volume_condition = &message->condition;
    status->published_node_ids = message->nodes;
    json_array_foreach (json_object_get(volume, "attachments"), index, attachment) {
        if (*json_text(attachment, "host") && index < NODES_MAX)
            message->nodes[status->n_published_node_ids++] = (char *)json_text(attachment, "host");
    }
}

static void describe_source(struct volume_message *message, const json_t *volume)
{
    const json_t *source = json_object_get(volume, "source");
    bool is_snapshot = json_object_get(source, "snapshot");

    if (!json_is_object(source))
        return;
    csi__source__init(message->volume.content_source = &message->source);
    csi__reference__init(&message->reference);
    message->reference.id = handle_format(message->source_handle, volume,
                                          json_text(source, is_snapshot ? "snapshot" : "volume"));
    *(is_snapshot ? &message->source.snapshot : &message->source.volume) = &message->reference;
}

static void describe(struct volume_message *message, const json_t *volume, bool has_status)
{
    csi__volume_response__init(&message->response);
    csi__volume__init(message->response.volume = &message->volume);
    message->volume.volume_id = handle_format(message->handle, volume, json_text(volume, "id"));
    message->volume.capacity_bytes = json_count(volume, "size_bytes");
    describe_source(message, volume);
    if (has_status)
        describe_status(message, volume);
}

int listing_reply_volume(struct call *call, const json_t *volume, bool has_status)
{
    struct volume_message message;

    describe(&message, volume, has_status);
    return call_reply(call, &message.response.base);
}

int get_volume(struct call *call)
{
    const Csi__ControllerGetVolumeRequest *request = call->request;
    json_auto_t *volume = NULL;

    return REQUIRE_TEXT(call, request, volume_id)
               ?: tenant_connect_to(call, (struct map){0}, request->volume_id, "vol")
               ?: tenant_get(call, "volumes", call->handle.id, &volume)
               ?: listing_reply_volume(call, volume, true);
}

int listing_fetch_page(struct call *call, const struct page_request *request, json_t **page)
{
    const char *token = request->token;
    char size[16];

    if (request->max_entries < 0)
        return call_refuse(call, GRPC_INVALID_ARGUMENT, "max_entries is negative");
    if (strlen(token) > PAGE_TOKEN_MAX_BYTES)
        return call_refuse(call, GRPC_ABORTED, "starting_token is not the next_token of a list");
    snprintf(size, sizeof(size), "%d",
             MIN(request->max_entries ?: LISTING_PAGE_MAX, LISTING_PAGE_MAX));
    for (unsigned count = 1;; count++) {
        json_auto_t *previous = *page;
        *page = NULL;
        int r = tenant_send(call, "GET",
                            CLIENT_QUERY(TENANT_PATH(call, request->collection), "page_size", size,
                                         "volume_id", request->volume_id, "page_token",
                                         *token ? token : NULL),
                            NULL, page);
        token = json_text(*page, "next_page_token");
        if (r < 0 || !*token || json_array_size(json_object_get(*page, "items")) ||
            count == CLIENT_LIST_LIMIT_PAGES)
            return r;
    }
}

int list_volumes(struct call *call)
{
    const Csi__ListVolumesRequest *request = call->request;
    const struct page_request wanted = {"volumes", NULL, request->max_entries,
                                        request->starting_token};
    Csi__ListVolumesResponse response = CSI__LIST_VOLUMES_RESPONSE__INIT;
    Csi__VolumeResponse *entries[LISTING_PAGE_MAX];
    json_auto_t *page = NULL;
    int r = tenant_connect(call, (struct map){0}) ?: listing_fetch_page(call, &wanted, &page);

    if (r < 0)
        return r;
    const json_t *items = json_object_get(page, "items");
    response.n_entries = MIN(json_array_size(items), LISTING_PAGE_MAX);
    struct volume_message *messages = calloc(response.n_entries + 1, sizeof(*messages));
    if (!messages)
        return call_refuse(call, GRPC_UNAVAILABLE, "out of memory");
    for (size_t i = 0; i < response.n_entries; i++) {
        describe(&messages[i], json_array_get(items, i), true);
        entries[i] = &messages[i].response;
    }
    response.entries = entries;
    response.next_token = (char *)json_text(page, "next_page_token");
    r = call_reply(call, &response.base);
    free(messages);
    return r;
}

/* Returns the capacity of the pool that a new volume would go into, or NULL. */
static const json_t *choose_pool(const json_t *capacities, const json_t *settings)
{
    if (json_object_get(settings, "pool"))
        return client_find_item(capacities, "pool", json_text(settings, "pool"));
    return client_find_item(capacities, "pool", "default") ?: json_array_get(capacities, 0);
}

int get_capacity(struct call *call)
{
    const Csi__GetCapacityRequest *request = call->request;
    Csi__GetCapacityResponse response = CSI__GET_CAPACITY_RESPONSE__INIT;
    Csi__Number least = CSI__NUMBER__INIT, most = CSI__NUMBER__INIT;
    json_auto_t *settings = json_object(), *capacities = NULL;
    uint64_t least_bytes = 0;
    int r = capability_read_all(call, request->volume_capabilities, request->n_volume_capabilities,
                                GRPC_INVALID_ARGUMENT, &least_bytes);

    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, parameters), PARAMETERS_OF_CLASS, settings);
    if (r == 0)
        r = tenant_connect(call, (struct map){0});
    if (r == 0)
        r = call_check(call, client_list(&call->api.client, TENANT_PATH(call, "capacity"),
                                         &capacities, &call->error));
    if (r < 0)
        return r;
    const json_t *capacity = choose_pool(capacities, settings);
    bool is_thick = json_is_true(json_object_get(settings, "thick"));
    uint64_t available = json_count(capacity, is_thick ? "thick_bytes" : "thin_bytes");
    least.value = MAX(least_bytes, json_count(capacity, "min_volume_bytes"));
    most.value = MIN(available, json_count(capacity, "max_volume_bytes"));
    response.available_capacity = available;
    response.minimum_volume_size = &least;
    response.maximum_volume_size = &most;
    return call_reply(call, &response.base);
}

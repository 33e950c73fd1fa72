/* Creating, deleting and listing snapshots. */
#include <time.h>

#include "host/csi/controller/listing.h"
#include "host/csi/controller/naming.h"
#include "host/csi/controller/parameters.h"
#include "host/csi/controller/tenant.h"
#include "host/csi/health.h"
#include "host/csi/methods.h"

/* Its pointers lead into the struct itself. */
struct snapshot_message {
    Csi__SnapshotResponse response;
    Csi__Snapshot snapshot;
    Csi__Time time;
    char handle[HANDLE_SIZE], volume_handle[HANDLE_SIZE];
};

static Csi__SnapshotResponse *describe(struct snapshot_message *message, const json_t *object)
{
    Csi__Snapshot *snapshot = &message->snapshot;
    struct tm created = {0};

    csi__snapshot_response__init(&message->response);
    csi__snapshot__init(message->response.snapshot = snapshot);
    csi__time__init(snapshot->creation_time = &message->time);
    if (strptime(json_text(object, "created_at"), "%FT%TZ", &created))
        message->time.seconds = timegm(&created);
    snapshot->snapshot_id = handle_format(message->handle, object, json_text(object, "id"));
    snapshot->source_volume_id =
        handle_format(message->volume_handle, object, json_text(object, "volume_id"));
    snapshot->size_bytes = json_count(object, "size_bytes");
    snapshot->ready_to_use =
        json_text_is(object, "state", "available") && !health_forbids_use(object);
    return &message->response;
}

static int reply_snapshot(struct call *call, const json_t *snapshot)
{
    struct snapshot_message message;

    return call_reply(call, &describe(&message, snapshot)->base);
}

/* If the snapshot is still being made, the create is sent again, because only its answer confirms
 * that the snapshot's point in time is fixed. A complete snapshot is returned as it is, even if its
 * volume is gone. */
static int provide(struct call *call, const char *name, json_t *body)
{
    json_auto_t *existing = NULL, *made = NULL;
    int r = tenant_find(call, "snapshots", name, &existing);

    if (r < 0)
        return r;
    if (existing && !json_text_is(existing, "volume_id", call->handle.id))
        return call_refuse(call, GRPC_ALREADY_EXISTS, "a snapshot of another volume has that name");
    r = tenant_require_usable(call, existing);
    if (r < 0)
        return r;
    if (json_text_is(existing, "state", "available"))
        return reply_snapshot(call, existing);
    r = json_object_set_new(body, "name", json_string(name));
    if (r == 0)
        r = tenant_send(call, "POST", TENANT_PATH(call, "volumes", call->handle.id, "snapshots"),
                        body, &made);
    return r < 0 ? r : reply_snapshot(call, made);
}

int create_snapshot(struct call *call)
{
    const Csi__CreateSnapshotRequest *request = call->request;
    json_auto_t *body = json_object();
    char name[NAME_MAX_BYTES + 1];

    int r = REQUIRE_TEXT(call, request, source_volume_id);

    if (r == 0)
        r = naming_translate(call, request->name, name);
    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, parameters), PARAMETERS_OF_SNAPSHOT, body);
    if (r == 0)
        r = tenant_connect_to(call, MAP_OF(request, secrets), request->source_volume_id, "vol");
    if (r == 0)
        r = call_claim(call, "%s/snapshots/%s", call->tenant, name);
    return r < 0 ? r : provide(call, name, body);
}

int delete_snapshot(struct call *call)
{
    const Csi__DeleteSnapshotRequest *request = call->request;

    return REQUIRE_TEXT(call, request, snapshot_id)
               ?: tenant_delete_object(call, MAP_OF(request, secrets), request->snapshot_id, "snp",
                                       "snapshots");
}

int get_snapshot(struct call *call)
{
    const Csi__GetSnapshotRequest *request = call->request;
    json_auto_t *snapshot = NULL;

    return REQUIRE_TEXT(call, request, snapshot_id)
               ?: tenant_connect_to(call, MAP_OF(request, secrets), request->snapshot_id, "snp")
               ?: tenant_get(call, "snapshots", call->handle.id, &snapshot)
               ?: reply_snapshot(call, snapshot);
}

static int reply_page(struct call *call, const json_t *page)
{
    Csi__ListSnapshotsResponse response = CSI__LIST_SNAPSHOTS_RESPONSE__INIT;
    struct snapshot_message messages[LISTING_PAGE_MAX];
    Csi__SnapshotResponse *entries[LISTING_PAGE_MAX];
    const json_t *items = json_object_get(page, "items");

    response.entries = entries;
    response.n_entries = MIN(json_array_size(items), LISTING_PAGE_MAX);
    for (size_t i = 0; i < response.n_entries; i++)
        entries[i] = describe(&messages[i], json_array_get(items, i));
    response.next_token = (char *)json_text(page, "next_page_token");
    return call_reply(call, &response.base);
}

static int list_one(struct call *call, const char *volume_id)
{
    json_auto_t *snapshot = NULL;
    int r = tenant_find(call, "snapshots", call->handle.id, &snapshot);

    if (r <= 0 || (volume_id && !json_text_is(snapshot, "volume_id", volume_id)))
        return MIN(r, 0);
    json_auto_t *page = json_pack("{s[O]}", "items", snapshot);
    return reply_page(call, page);
}

/* A filter that is not a valid handle matches nothing. Returning without a reply gives an empty
 * list. */
int list_snapshots(struct call *call)
{
    const Csi__ListSnapshotsRequest *request = call->request;
    struct page_request wanted = {"snapshots", NULL, request->max_entries, request->starting_token};
    json_auto_t *page = NULL;
    struct handle volume;
    int r = tenant_connect(call, MAP_OF(request, secrets));

    if (r < 0)
        return r;
    if (*request->source_volume_id) {
        if (!handle_parse(request->source_volume_id, "vol", &volume))
            return 0;
        call->handle = volume;
        wanted.volume_id = volume.id;
    }
    if (*request->snapshot_id && !handle_parse(request->snapshot_id, "snp", &call->handle))
        return 0;
    if (*call->handle.tenant)
        call->tenant = call->handle.tenant;
    if (*request->snapshot_id)
        return list_one(call, wanted.volume_id);
    return listing_fetch_page(call, &wanted, &page) ?: reply_page(call, page);
}

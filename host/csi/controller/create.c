/* Creating volumes, also from snapshots and from other volumes. */
#include <inttypes.h>

#include "common/retry.h"
#include "common/units.h"
#include "host/csi/capability.h"
#include "host/csi/controller/listing.h"
#include "host/csi/controller/naming.h"
#include "host/csi/controller/parameters.h"
#include "host/csi/controller/tenant.h"
#include "host/csi/methods.h"
#include "host/drivers/driver.h"

#define DEFAULT_SIZE_BYTES GIB

enum {
    COPY_WAIT_SECONDS = 600,
    COPY_POLL_MS = 500,
};

struct spec {
    char name[NAME_MAX_BYTES + 1];
    struct range range;
    uint64_t least_bytes;          /* the smallest size that its filesystem needs */
    const char *source_collection; /* or NULL */
    struct handle source;
    json_t *body;
};

static int read_source(struct call *call, const Csi__Source *source, struct spec *spec)
{
    if (!source)
        return 0;
    if (!source->snapshot == !source->volume)
        return call_refuse(call, GRPC_INVALID_ARGUMENT,
                           "volume_content_source must have either a snapshot or a volume");
    const char *text = (source->snapshot ?: source->volume)->id;
    int r = call_require(call, "the ID in volume_content_source", *text)
                ?: call_parse_handle(call, text, source->snapshot ? "snp" : "vol", &spec->source);
    if (r < 0)
        return r;
    spec->source_collection = source->snapshot ? "snapshots" : "volumes";
    return json_object_set_new(
        spec->body, "source",
        json_pack("{ss}", source->snapshot ? "snapshot" : "volume", spec->source.id));
}

static int read_spec(struct call *call, struct spec *spec)
{
    const Csi__CreateVolumeRequest *request = call->request;
    int r = naming_translate(call, request->name, spec->name);

    if (r < 0)
        return r;
    spec->body = json_pack("{ss s{ss}}", "name", spec->name, "labels", PARAMETER_LABEL("protocol"),
                           DEFAULT_PROTOCOL);
    r = call_require(call, "volume_capabilities", request->n_volume_capabilities);
    if (r == 0)
        r = capability_read_all(call, request->volume_capabilities, request->n_volume_capabilities,
                                GRPC_INVALID_ARGUMENT, &spec->least_bytes);
    if (r == 0)
        r = range_read(call, request->capacity_range, &spec->range);
    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, parameters), PARAMETERS_OF_CLASS, spec->body);
    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, mutable_parameters), PARAMETERS_MUTABLE,
                             spec->body);
    return r < 0 ? r : read_source(call, request->volume_content_source, spec);
}

static int choose_size(struct call *call, const struct spec *spec, uint64_t *bytes)
{
    json_auto_t *source = NULL;
    int r = spec->source_collection
                ? tenant_get(call, spec->source_collection, spec->source.id, &source)
                : 0;

    if (r < 0)
        return r;
    uint64_t usual =
        source ? json_count(source, "size_bytes") : MIN(DEFAULT_SIZE_BYTES, spec->range.most);
    *bytes = MAX(spec->range.least ?: usual, spec->least_bytes);
    /* Grow to the size of a larger source only if the request has a limit. Without one, nobody has
     * agreed to that size. */
    if (spec->range.has_limit)
        *bytes = MAX(*bytes, json_count(source, "size_bytes"));
    if (*bytes > spec->range.most)
        return call_refuse(call, GRPC_OUT_OF_RANGE,
                           "its %s needs %" PRIu64 " bytes, which is over limit_bytes",
                           *bytes == spec->least_bytes ? "filesystem" : "source", *bytes);
    return 0;
}

/* Checks a volume of the same name against the request, as far as the API will not when the create
 * is repeated. Labels that others have added since make no difference. */
static int match_existing(struct call *call, struct spec *spec, const json_t *volume,
                          uint64_t *bytes)
{
    static const char *const own_labels[] = {PARAMETER_LABEL("protocol"),
                                             PARAMETER_LABEL("dedicated")};

    if (!parameters_label(volume, PARAMETER_LABEL("protocol")))
        return call_refuse(call, GRPC_ALREADY_EXISTS,
                           "the tenant has a volume of that name which berth-csi has not made");
    for (size_t i = 0; i < ARRAY_COUNT(own_labels); i++) {
        if (strcmp(parameters_label(volume, own_labels[i]) ?: "",
                   parameters_label(spec->body, own_labels[i]) ?: "") != 0)
            return call_refuse(call, GRPC_ALREADY_EXISTS, "the volume exists with another '%s'",
                               basename(own_labels[i]));
    }
    *bytes = json_count(volume, "size_bytes");
    if (*bytes < MAX(spec->range.least, spec->least_bytes) || *bytes > spec->range.most)
        return call_refuse(call, GRPC_ALREADY_EXISTS, "the volume exists with %" PRIu64 " bytes",
                           *bytes);
    return json_object_set(spec->body, "labels", json_object_get(volume, "labels"));
}

/* CSI cannot report a volume as not ready yet, so the call waits for the copy. */
static int await_copy(struct call *call, json_t **volume)
{
    struct retry retry = retry_for(COPY_WAIT_SECONDS, COPY_POLL_MS);

    while (json_text_is(*volume, "state", "creating")) {
        if (call->grpc->is_abandoned || !retry_wait(&retry))
            return call_refuse(call, GRPC_ABORTED,
                               "it is still being copied, and is at %" PRIu64 "%%",
                               json_count(*volume, "progress_percent"));
        json_auto_t *before = *volume;
        *volume = NULL;
        int r = tenant_find(call, "volumes", json_text(before, "id"), volume);
        if (r < 0)
            return r;
        if (r == 0 || json_text_is(*volume, "state", "deleting"))
            return call_refuse(call, GRPC_ABORTED,
                               "the copy has failed or was cancelled; the audit trail says why");
    }
    return 0;
}

static int carry_out(struct call *call, struct spec *spec)
{
    json_auto_t *existing = NULL, *volume = NULL;
    uint64_t bytes = 0;
    int r = tenant_find(call, "volumes", spec->name, &existing);

    if (r >= 0)
        r = existing ? match_existing(call, spec, existing, &bytes)
                           ?: tenant_require_usable(call, existing)
                     : choose_size(call, spec, &bytes);
    if (r < 0)
        return r;
    r = json_object_set_new(spec->body, "size_bytes", json_integer(bytes));
    if (r == 0)
        r = tenant_send_settings(call, "POST", TENANT_PATH(call, "volumes"), spec->body, &volume);
    if (r == 0)
        r = await_copy(call, &volume) ?: tenant_require_usable(call, volume);
    return r < 0 ? r : listing_reply_volume(call, volume, false);
}

int create_volume(struct call *call)
{
    const Csi__CreateVolumeRequest *request = call->request;
    struct spec spec = {0};
    int r = read_spec(call, &spec)
                ?: tenant_connect(call, MAP_OF(request, secrets))
                ?: call_claim(call, "%s/volumes/%s", call->tenant, spec.name)
                ?: carry_out(call, &spec);

    json_decref(spec.body);
    return r;
}

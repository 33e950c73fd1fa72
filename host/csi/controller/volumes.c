/* Deleting, growing, changing and validating volumes. */
#include <inttypes.h>

#include "host/csi/capability.h"
#include "host/csi/controller/parameters.h"
#include "host/csi/controller/tenant.h"
#include "host/csi/methods.h"

int delete_volume(struct call *call)
{
    const Csi__DeleteVolumeRequest *request = call->request;

    return REQUIRE_TEXT(call, request, volume_id)
               ?: tenant_delete_object(call, MAP_OF(request, secrets), request->volume_id, "vol",
                                       "volumes");
}

static int patch(struct call *call, const json_t *body, json_t **volume)
{
    return tenant_send_settings(call, "PATCH", TENANT_PATH(call, "volumes", call->handle.id), body,
                                volume);
}

static int grow(struct call *call, const json_t *volume, struct range range, int64_t *bytes)
{
    json_auto_t *body = json_pack("{sI}", "size_bytes", (json_int_t)range.least), *grown = NULL;
    uint64_t present = json_count(volume, "size_bytes");

    if (present > range.most)
        return call_refuse(call, GRPC_OUT_OF_RANGE,
                           "the volume has %" PRIu64 " bytes, and cannot shrink", present);
    int r = present < range.least ? patch(call, body, &grown) : 0;
    if (r < 0)
        return r;
    *bytes = json_count(grown ?: volume, "size_bytes");
    if ((uint64_t)*bytes < range.least)
        return call_refuse(call, GRPC_UNAVAILABLE,
                           "the storage node has yet to confirm the growth");
    return 0;
}

int expand_volume(struct call *call)
{
    const Csi__ControllerExpandVolumeRequest *request = call->request;
    Csi__ControllerExpandVolumeResponse response = CSI__CONTROLLER_EXPAND_VOLUME_RESPONSE__INIT;
    json_auto_t *volume = NULL;
    struct range range;

    response.node_expansion_required = true;
    return REQUIRE_TEXT(call, request, volume_id)
               ?: call_require(call, "capacity_range", request->capacity_range)
               ?: range_read(call, request->capacity_range, &range)
               ?: capability_check(call, request->volume_capability)
               ?: tenant_take_volume(call, MAP_OF(request, secrets), request->volume_id, &volume)
               ?: tenant_require_usable(call, volume)
               ?: grow(call, volume, range, &response.capacity_bytes)
               ?: call_reply(call, &response.base);
}

static void remove_others(json_t *changes, json_t *present)
{
    const char *key;
    json_t *value;

    json_object_foreach (present, key, value) {
        if (!json_object_get(changes, key))
            json_object_set_new(changes, key, json_null());
    }
}

/* The API merges QoS settings into those that the volume has, but a class lists all that the volume
 * is to have. So the patch also removes the others. */
static void replace_qos(json_t *changes, json_t *present)
{
    const char *meter;
    json_t *settings;

    json_object_foreach (changes, meter, settings)
        remove_others(settings, json_object_get(present, meter));
    remove_others(changes, present);
}

int modify_volume(struct call *call)
{
    const Csi__ControllerModifyVolumeRequest *request = call->request;
    json_auto_t *body = json_object(), *volume = NULL;
    int r = REQUIRE_TEXT(call, request, volume_id);

    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, mutable_parameters), PARAMETERS_MUTABLE, body);
    if (r == 0)
        r = tenant_take_volume(call, MAP_OF(request, secrets), request->volume_id, &volume);
    if (r < 0)
        return r;
    replace_qos(json_object_get(body, "qos"), json_object_get(volume, "qos"));
    return patch(call, body, NULL);
}

/* Returns the first parameter in which the volume differs from what is wanted, or NULL. */
static const char *find_difference(const json_t *wanted, const json_t *volume)
{
    for (const char *const *key = LIST("pool", "thick", "qos_policy", "qos"); *key; key++) {
        const json_t *value = json_object_get(wanted, *key), *own = json_object_get(volume, *key);
        bool are_both_none = json_is_null(value) && json_is_object(own) && !json_object_size(own);
        if (value && !are_both_none && !json_equal(value, own))
            return *key;
    }
    const char *protocol = parameters_label(wanted, PARAMETER_LABEL("protocol"));
    const char *own = parameters_label(volume, PARAMETER_LABEL("protocol"));
    return protocol && own && strcmp(protocol, own) != 0 ? "protocol" : NULL;
}

/* FAILED_PRECONDITION means that the request is well-formed, but does not suit the volume. */
static int check_suits(struct call *call, const json_t *volume)
{
    const Csi__ValidateVolumeCapabilitiesRequest *request = call->request;
    json_auto_t *wanted = json_object();
    uint64_t least_bytes = 0;
    int r = capability_read_all(call, request->volume_capabilities, request->n_volume_capabilities,
                                GRPC_FAILED_PRECONDITION, &least_bytes);

    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, volume_context), PARAMETERS_OF_CONTEXT, wanted);
    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, parameters), PARAMETERS_OF_CLASS, wanted);
    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, mutable_parameters), PARAMETERS_MUTABLE, wanted);
    if (r == 0)
        r = tenant_require_usable(call, volume);
    if (r < 0)
        return r;
    if (json_count(volume, "size_bytes") < least_bytes)
        return call_refuse(call, GRPC_FAILED_PRECONDITION, "its filesystem needs %" PRIu64 " bytes",
                           least_bytes);
    const char *difference = find_difference(wanted, volume);
    return difference ? call_refuse(call, GRPC_FAILED_PRECONDITION, "the volume has another '%s'",
                                    difference)
                      : 0;
}

static Csi__Confirmed confirm(const Csi__ValidateVolumeCapabilitiesRequest *request)
{
    return (Csi__Confirmed){PROTOBUF_C_MESSAGE_INIT(&csi__confirmed__descriptor),
                            .n_volume_context = request->n_volume_context,
                            .volume_context = request->volume_context,
                            .n_volume_capabilities = request->n_volume_capabilities,
                            .volume_capabilities = request->volume_capabilities,
                            .n_parameters = request->n_parameters,
                            .parameters = request->parameters,
                            .n_mutable_parameters = request->n_mutable_parameters,
                            .mutable_parameters = request->mutable_parameters};
}

int validate_volume(struct call *call)
{
    const Csi__ValidateVolumeCapabilitiesRequest *request = call->request;
    Csi__ValidateVolumeCapabilitiesResponse response =
        CSI__VALIDATE_VOLUME_CAPABILITIES_RESPONSE__INIT;
    Csi__Confirmed confirmed = confirm(request);
    json_auto_t *volume = NULL;
    int r = REQUIRE_TEXT(call, request, volume_id)
                ?: call_require(call, "volume_capabilities", request->n_volume_capabilities)
                ?: tenant_connect_to(call, MAP_OF(request, secrets), request->volume_id, "vol")
                ?: tenant_get(call, "volumes", call->handle.id, &volume);

    if (r < 0)
        return r;
    r = check_suits(call, volume);
    if (r == 0)
        response.confirmed = &confirmed;
    else if (call->grpc->status == GRPC_FAILED_PRECONDITION)
        response.message = call->grpc->message.text;
    else
        return r;
    return call_reply(call, &response.base);
}

/* Attaching volumes to nodes, and detaching them. */
#include "host/csi/capability.h"
#include "host/csi/controller/parameters.h"
#include "host/csi/controller/tenant.h"
#include "host/csi/methods.h"
#include "host/drivers/api_attachment.h"

/* Whether the volume may be published beside an attachment that it has already. The API lets `ro`
 * and `migration` attachments join any other. But a filesystem must not change under its reader,
 * and a writer must not get a second writer unless it has agreed to that. */
static bool may_join(const struct capability *use, const json_t *attachment)
{
    if (*json_text(attachment, "host") && !use->spans_nodes)
        return false;
    if (json_text_is(attachment, "mode", "ro"))
        return true;
    return !use->mount && (use->is_read_only || json_text_is(attachment, "mode", "migration"));
}

static int check_other_nodes(struct call *call, const json_t *volume, const char *node,
                             const struct capability *use)
{
    const json_t *attachments = json_object_get(volume, "attachments"), *attachment;
    size_t index;

    if (client_find_item(attachments, "host", node))
        return 0;
    json_array_foreach (attachments, index, attachment) {
        const char *other = json_text(attachment, "host");
        if (!may_join(use, attachment))
            return call_refuse(
                call, GRPC_FAILED_PRECONDITION, "the volume is published to %s %s, in the mode %s",
                *other ? "the node" : "the NBD attachment",
                *other ? other : json_text(attachment, "name"), json_text(attachment, "mode"));
    }
    return 0;
}

/* Checks that the node is a known host. With the operator's token, an attach would otherwise
 * register any name as a new host. */
static int check_node(struct call *call, const char *node)
{
    const struct attachment_key key = {&call->api.client, call->tenant, .host = node};
    const char *own = call->plugin->options->agent.host;

    if (own && strcmp(own, node) == 0)
        return 0;
    int r = name_is_valid(node) ? attachment_check_host(&key, &call->error) : -ENOENT;
    if (r == -ENOENT)
        return call_refuse(call, GRPC_NOT_FOUND,
                           "the node '%.128s' is no host in Berth, or the operator has not allowed "
                           "the tenant on it",
                           node);
    return call_check(call, r);
}

static const char *mode_of(const struct capability *use)
{
    if (use->is_read_only)
        return "ro";
    return use->mode == CSI__MODE__MULTI_NODE_MULTI_WRITER ? "migration" : "rw";
}

static const char *choose(const json_t *context, const json_t *volume, const char *label)
{
    return parameters_label(context, label) ?: parameters_label(volume, label);
}

static int attach(struct call *call, const json_t *volume, const json_t *context,
                  const struct capability *use, json_t **attachment)
{
    const Csi__ControllerPublishVolumeRequest *request = call->request;
    const char *dedicated = choose(context, volume, PARAMETER_LABEL("dedicated"));
    json_auto_t *body =
        json_pack("{ss ss ss* so*}", "host", request->node_id, "mode", mode_of(use), "protocol",
                  choose(context, volume, PARAMETER_LABEL("protocol")), "dedicated",
                  dedicated ? json_boolean(strcmp(dedicated, "true") == 0) : NULL);

    return tenant_send(call, "POST", TENANT_PATH(call, "volumes", call->handle.id, "attachments"),
                       body, attachment);
}

/* Passes on only the attachment's ID. The API's reply also holds the credential, which the node
 * fetches by itself. */
static int reply_attachment(struct call *call, const json_t *attachment)
{
    Csi__ControllerPublishVolumeResponse response = CSI__CONTROLLER_PUBLISH_VOLUME_RESPONSE__INIT;
    Csi__Pair id = pair_of(ATTACHMENT_KEY, attachment_id_of(attachment));

    response.publish_context = (Csi__Pair *[]){&id};
    response.n_publish_context = 1;
    return call_reply(call, &response.base);
}

int publish_volume(struct call *call)
{
    const Csi__ControllerPublishVolumeRequest *request = call->request;
    json_auto_t *context = json_object(), *volume = NULL, *attachment = NULL;
    struct capability use = {0};
    int r = REQUIRE_TEXT(call, request, volume_id);

    if (r == 0)
        r = REQUIRE_TEXT(call, request, node_id);
    if (r == 0)
        r = capability_read(call, request->volume_capability, GRPC_INVALID_ARGUMENT, &use);
    if (r == 0)
        r = parameters_apply(call, MAP_OF(request, volume_context), PARAMETERS_OF_CONTEXT, context);
    if (r < 0)
        return r;
    use.is_read_only |= request->readonly;
    return tenant_take_volume(call, MAP_OF(request, secrets), request->volume_id, &volume)
               ?: tenant_require_usable(call, volume)
               ?: check_node(call, request->node_id)
               ?: check_other_nodes(call, volume, request->node_id, &use)
               ?: attach(call, volume, context, &use, &attachment)
               ?: reply_attachment(call, attachment);
}

/* Success means that the node is fenced. An empty node_id means all nodes. */
int unpublish_volume(struct call *call)
{
    const Csi__ControllerUnpublishVolumeRequest *request = call->request;
    const char *node = *request->node_id ? request->node_id : NULL;
    int r = REQUIRE_TEXT(call, request, volume_id);

    if (r < 0 || !handle_parse(request->volume_id, "vol", &call->handle) ||
        (node && !(name_is_valid(node) || id_is_valid(node, "hst"))))
        return r;
    r = tenant_claim(call, MAP_OF(request, secrets), request->volume_id, "vol");
    return r < 0 ? r
                 : tenant_delete(call, CLIENT_QUERY(TENANT_PATH(call, "volumes", call->handle.id,
                                                                "attachments"),
                                                    "host", node));
}

#include "host/csi/controller/tenant.h"

#include <stdio.h>
#include <string.h>

#include "host/csi/health.h"
#include "host/drivers/api_attachment.h"

/* A secret that names a tenant has to bring its own token. The plugin's token is never used for it,
 * since anyone who may write a secret could name any tenant. */
static int take_secrets(struct call *call, struct map secrets)
{
    const char *tenant = map_get(secrets, "tenant"), *token = map_get(secrets, "token");

    if (!tenant || !token)
        return call_refuse(call, GRPC_INVALID_ARGUMENT,
                           "the secret must have both of the keys 'tenant' and 'token'");
    /* A secret that was made from a file ends with its line break. */
    size_t length = strcspn(tenant, "\r\n");
    snprintf(call->named_tenant, sizeof(call->named_tenant), "%.*s", (int)length, tenant);
    call->tenant = call->named_tenant;
    if (length > NAME_MAX_BYTES || tenant[length + strspn(tenant + length, "\r\n")] ||
        !name_is_well_spelt(call->tenant) || text_holds_token(tenant))
        return call_refuse(call, GRPC_INVALID_ARGUMENT,
                           "the secret's 'tenant' is not a tenant's name or ID");
    return call_check(call, client_token_parse(call->api.token, token, "the secret's 'token'",
                                               &call->error.message));
}

int tenant_connect(struct call *call, struct map secrets)
{
    const struct csi_options *options = call->plugin->options;

    if (secrets.count)
        return call_connect(call, NULL) ?: take_secrets(call, secrets);
    call->tenant = options->tenant;
    return call_connect(call, options->token_file);
}

int tenant_connect_to(struct call *call, struct map secrets, const char *text, const char *kind)
{
    int r = call_parse_handle(call, text, kind, &call->handle) ?: tenant_connect(call, secrets);

    call->tenant = call->handle.tenant;
    return r;
}

int tenant_claim(struct call *call, struct map secrets, const char *text, const char *kind)
{
    return tenant_connect_to(call, secrets, text, kind) ?: call_claim(call, "%s", text);
}

int tenant_send(struct call *call, const char *method, struct client_path path, const json_t *body,
                json_t **reply)
{
    return call_check(call,
                      client_call(&call->api.client, method, path, body, reply, &call->error));
}

int tenant_send_settings(struct call *call, const char *method, struct client_path path,
                         const json_t *body, json_t **reply)
{
    int r = tenant_send(call, method, path, body, reply);

    if (r < 0 && call->grpc->status == GRPC_NOT_FOUND)
        call->grpc->status = GRPC_INVALID_ARGUMENT;
    return r;
}

int tenant_get(struct call *call, const char *collection, const char *name, json_t **object)
{
    return tenant_send(call, "GET", TENANT_PATH(call, collection, name), NULL, object);
}

int tenant_take_volume(struct call *call, struct map secrets, const char *text, json_t **volume)
{
    int r = tenant_claim(call, secrets, text, "vol");

    return r < 0 ? r : tenant_get(call, "volumes", call->handle.id, volume);
}

int tenant_require_usable(struct call *call, const json_t *object)
{
    if (!health_forbids_use(object))
        return 0;
    return call_refuse(call, GRPC_FAILED_PRECONDITION, "%s cannot be used: %s",
                       json_text(object, "id"), health_describe(health_of(object)));
}

int tenant_find(struct call *call, const char *collection, const char *name, json_t **object)
{
    int r = client_call(&call->api.client, "GET", TENANT_PATH(call, collection, name), NULL, object,
                        &call->error);

    if (r < 0 && client_error_is(&call->error, "not_found"))
        return 0;
    return call_check(call, r) ?: 1;
}

int tenant_delete(struct call *call, struct client_path path)
{
    int r = tenant_send(call, "DELETE", path, NULL, NULL);

    if (r == 0 || call->grpc->status != GRPC_NOT_FOUND)
        return r;
    r = attachment_check_tenant(&(struct attachment_key){&call->api.client, .tenant = call->tenant},
                                &call->error);
    if (r == -ENOENT)
        return call_refuse(call, GRPC_PERMISSION_DENIED,
                           "the token cannot see the tenant %s; the call needs a secret that names "
                           "it, unless it has been deleted",
                           call->tenant);
    return call_check(call, r ?: client_check_current(&call->api.client, &call->error));
}

int tenant_delete_object(struct call *call, struct map secrets, const char *text, const char *kind,
                         const char *collection)
{
    if (!handle_parse(text, kind, &call->handle))
        return 0;
    return tenant_claim(call, secrets, text, kind)
               ?: tenant_delete(call, TENANT_PATH(call, collection, call->handle.id));
}

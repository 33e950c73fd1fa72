#include "host/drivers/api_attachment.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "model/nvme_names.h"

#define ATTACHMENTS(key) "tenants", (key)->tenant, "volumes", (key)->volume, "attachments"

enum {
    STATUS_CREATED = 201
};

static const char *const protocol_names[] = {
    [PROTOCOL_RNBD] = "rnbd", [PROTOCOL_NVME] = NVME_PROTOCOL_NAME, [PROTOCOL_NBD] = "nbd"};

enum attachment_protocol attachment_protocol_named(const char *name)
{
    enum attachment_protocol protocol = PROTOCOL_RNBD;

    while (name && protocol < PROTOCOL_UNKNOWN && strcmp(name, protocol_names[protocol]) != 0)
        protocol++;
    return protocol;
}

enum attachment_protocol attachment_protocol_of(const json_t *item)
{
    return attachment_protocol_named(json_text(item, "protocol"));
}

int attachment_require_protocol(const char *name, struct client_error *error)
{
    enum attachment_protocol protocol = attachment_protocol_named(name);

    if (protocol != PROTOCOL_UNKNOWN)
        return protocol;
    return client_fail(error, -EINVAL,
                       "the protocol '%.64s' is none of rnbd, " NVME_PROTOCOL_NAME
                       " and nbd, which are all that this release of Berth knows",
                       name);
}

static bool read_rnbd(struct attachment *attachment)
{
    const char *device_path;
    int spent;

    if (json_unpack(attachment->document, "{s:s, s:{s:I, s:b}, s:{s:s, s:s, s:s}}", "session_id",
                    &attachment->session_id, "credential", "generation", &attachment->generation,
                    "spent", &spent, "rnbd", "map_device", &attachment->map_device, "session_name",
                    &attachment->session_name, "device_path", &device_path) < 0)
        return false;
    attachment->spent = spent;
    /* Lists show only IDs, and by those we recognise devices that must not be fenced. */
    return strcmp(device_path, attachment->id) == 0;
}

static bool read_nbd(struct attachment *attachment)
{
    return json_unpack(attachment->document, "{s:{s:s, s:o, s:s, s:{s:s, s:s}}}", "nbd", "uri",
                       &attachment->uri, "uris", &attachment->uris, "export_name",
                       &attachment->export_name, "tls", "username", &attachment->tls_username,
                       "key", &attachment->tls_key) == 0 &&
           *attachment->export_name;
}

static bool has_no_comma(json_t *object)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (strpbrk(json_string_value(value) ?: "", ",\n"))
            return false;
    }
    return true;
}

static bool read_nvme(struct attachment *attachment)
{
    json_t *nvme = json_object_get(attachment->document, "nvme");
    const json_t *paths = json_object_get(nvme, "paths");
    bool is_usable = json_array_size(paths) && has_no_comma(nvme);

    attachment->nvme = nvme;
    attachment->session_id = json_text(attachment->document, "session_id");
    for (size_t i = 0; i < json_array_size(paths); i++)
        is_usable &= has_no_comma(json_array_get(paths, i));
    return is_usable && id_is_valid(attachment->session_id, NULL);
}

/* Takes over the document. A failure leaves the attachment as it was. */
static int adopt(struct attachment *attachment, json_t *document, struct client_error *error)
{
    static bool (*const readers[])(struct attachment *) = {
        [PROTOCOL_RNBD] = read_rnbd, [PROTOCOL_NVME] = read_nvme, [PROTOCOL_NBD] = read_nbd};
    struct attachment next = {.document = document, .created = attachment->created};
    int r = attachment_require_protocol(json_text(document, "protocol"), error);

    if (r >= 0 && (json_unpack(document, "{s:s}", "id", &next.id) < 0 ||
                   !id_is_valid(next.id, NULL) || !readers[r](&next)))
        r = client_fail(error, -ENODATA,
                        "the API gave no usable details for the "
                        "attachment; it may have been detached meanwhile");
    if (r < 0) {
        json_decref(document);
        return r;
    }
    attachment_done(attachment);
    *attachment = next;
    return 0;
}

int attachment_create(const struct attachment_key *key, const struct attachment_settings *settings,
                      struct attachment *attachment, struct client_error *error)
{
    /* An absent field leaves the choice to the API. */
    json_auto_t *body =
        json_pack("{s:s, s:s, s:s*, s:o*, s:o*}", key->host ? "host" : "name",
                  key->host ?: key->name, "protocol", settings->protocol ?: "rnbd", "mode",
                  settings->mode, "dedicated", settings->dedicated ? json_true() : NULL,
                  "fused_reads", settings->fused_reads ? json_true() : NULL);
    json_t *reply = NULL;

    if (!body || (settings->mode && !json_object_get(body, "mode")))
        return client_fail(error, -EINVAL,
                           "the host, the name, the protocol or the mode is not UTF-8 text");
    int r = attachment_require_protocol(settings->protocol, error);
    if (r >= 0)
        r = client_call(key->client, "POST", CLIENT_PATH(ATTACHMENTS(key)), body, &reply, error);
    if (r < 0)
        return r;
    attachment->created = r == STATUS_CREATED;
    return adopt(attachment, reply, error);
}

int attachment_fetch(const struct attachment_key *key, const char *id,
                     struct attachment *attachment, struct client_error *error)
{
    json_t *reply;
    int r = client_call(key->client, "GET", CLIENT_PATH(ATTACHMENTS(key), id), NULL, &reply, error);

    return r < 0 ? r : adopt(attachment, reply, error);
}

void attachment_done(struct attachment *attachment)
{
    json_decref(attachment->document);
    *attachment = (struct attachment){0};
}

int attachment_renew(const struct attachment_key *key, struct attachment *attachment, bool force,
                     struct client_error *error)
{
    json_auto_t *body = json_pack("{s:I, s:b}", "replaces", attachment->generation, "force", force);
    struct client_path credentials =
        CLIENT_PATH("tenants", key->tenant, "sessions", attachment->session_id, "credentials");
    int r = client_call(key->client, "POST", credentials, body, NULL, error);

    return r < 0 ? r : attachment_fetch(key, attachment->id, attachment, error);
}

/* Gives a new reference to the host's name. The operator also knows hosts that the tenant may not
 * use. */
static int find_host_name(const struct attachment_key *key, json_t **name,
                          struct client_error *error)
{
    json_auto_t *hosts = NULL, *registered = NULL;
    int r = client_list(key->client, CLIENT_PATH("tenants", key->tenant, "hosts"), &hosts, error);

    if (r < 0)
        return r;
    const json_t *host =
        client_find_item(hosts, id_is_valid(key->host, NULL) ? "id" : "name", key->host);
    if (!host)
        r = client_call(key->client, "GET", CLIENT_PATH("hosts", key->host), NULL, &registered,
                        error);
    if (r == -ENOENT || r == -EACCES)
        return client_fail(error, -ENOENT, "the tenant has no host %s", key->host);
    if (r < 0)
        return r;
    *name = json_incref(json_object_get(host ? host : registered, "name"));
    return json_is_string(*name)
               ? 0
               : client_fail(error, -EPROTO, "the API gave a host without a name");
}

const char *attachment_id_of(const json_t *item)
{
    return json_text(item, "id");
}

uint64_t attachment_size_of(const json_t *item)
{
    return json_count(item, "size_bytes");
}

int attachment_list(const struct attachment_key *key, json_t **items, struct client_error *error)
{
    json_auto_t *listed = NULL;
    const json_t *item;
    size_t index;
    int r = client_list(key->client, CLIENT_PATH(ATTACHMENTS(key)), &listed, error);

    json_array_foreach (listed, index, item) {
        if (!id_is_valid(attachment_id_of(item), NULL))
            return client_fail(error, -EPROTO, "the API lists an attachment without an ID");
    }
    *items = json_incref(listed);
    return r;
}

static int find_listed(const struct attachment_key *key, char id[ID_SIZE],
                       struct client_error *error)
{
    json_auto_t *attachments = NULL, *host = NULL;
    int r = attachment_list(key, &attachments, error);

    if (r < 0)
        return r;
    /* Attachments give their host's name. Anything else is an ID, an idle host or a mistake. */
    const json_t *found =
        key->host ? client_find_item(attachments, "host", key->host)
                  : client_find_item(attachments, id_is_valid(key->name, NULL) ? "id" : "name",
                                     key->name);
    if (!found && key->host) {
        r = find_host_name(key, &host, error);
        if (r < 0)
            return r;
        found = client_find_item(attachments, "host", json_string_value(host));
    }
    if (!found)
        return 0;
    snprintf(id, ID_SIZE, "%s", attachment_id_of(found));
    return 1;
}

int attachment_find(const struct attachment_key *key, char id[ID_SIZE], struct client_error *error)
{
    int found = find_listed(key, id, error);
    int r = found == 0 || found == -ENOENT ? client_check_catalog(key->client, error) : 0;

    return r < 0 ? r : found;
}

int attachment_check_host(const struct attachment_key *key, struct client_error *error)
{
    json_auto_t *name = NULL;

    return find_host_name(key, &name, error);
}

int attachment_check_tenant(const struct attachment_key *key, struct client_error *error)
{
    int r = client_call(key->client, "GET", CLIENT_PATH("tenants", key->tenant), NULL, NULL, error);

    return MIN(r, 0);
}

int attachment_delete(const struct attachment_key *key, const char *id, struct client_error *error)
{
    struct client_path path =
        id ? CLIENT_PATH(ATTACHMENTS(key), id) : CLIENT_PATH(ATTACHMENTS(key));
    int r = client_call(key->client, "DELETE", path, NULL, NULL, error);

    if (r < 0)
        return error_set(&error->message, r, "the detach is not confirmed: %s",
                         error->message.text);
    return 0;
}

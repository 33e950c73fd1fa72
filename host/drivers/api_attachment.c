#include "host/drivers/api_attachment.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "host/drivers/driver.h"

#define ATTACHMENTS(key) "tenants", (key)->tenant, "volumes", (key)->volume, "attachments"

enum {
    STATUS_CREATED = 201
};

static bool read_document(struct attachment *attachment)
{
    const struct device_driver *driver = attachment->protocol->driver;

    attachment->id = attachment_id_of(attachment->document);
    attachment->session_id = json_text(attachment->document, "session_id");
    attachment->details = json_object_get(attachment->document, driver->details_key);
    return id_is_valid(attachment->id, NULL) && driver->has_details(attachment);
}

/* Takes over the document. A failure leaves the attachment as it was. */
static int adopt(struct attachment *attachment, json_t *document, struct client_error *error)
{
    struct attachment next = {.document = document, .created = attachment->created};
    int r = protocol_require(json_text(document, "protocol"), &next.protocol, error);

    if (r == 0 && !read_document(&next))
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
                  key->host ?: key->name, "protocol", settings->protocol ?: DEFAULT_PROTOCOL,
                  "mode", settings->mode, "dedicated", settings->dedicated ? json_true() : NULL,
                  "fused_reads", settings->fused_reads ? json_true() : NULL);
    const struct host_protocol *protocol;
    json_t *reply = NULL;

    if (!body || (settings->mode && !json_object_get(body, "mode")))
        return client_fail(error, -EINVAL,
                           "the host, the name, the protocol or the mode is not UTF-8 text");
    int r = protocol_is_auto(settings->protocol)
                ? 0
                : protocol_require(settings->protocol, &protocol, error);
    if (r == 0)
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

/* Gives a new reference to the host's name. It looks among the tenant's hosts and then among all
 * hosts, since the operator can also name a host that the tenant may not use. */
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
    /* A listed attachment shows its host's name. If none matches, `key->host` is an ID, a host
     * without this volume, or a mistake, and the API's hosts tell which. */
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

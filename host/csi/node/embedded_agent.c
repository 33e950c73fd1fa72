#include "host/csi/node/embedded_agent.h"

#include <stdio.h>

#include "host/csi/node/staging.h"
#include "host/linux/run_state.h"

/* Only a host's or the operator's token may list a host's attachments. With a tenant's token, we
 * ask for each volume's. Only the poll's job uses this flag. */
static bool has_tenants_token;

/* Returns a new array of the staging records that can be read. */
static json_t *load_records(const char *node)
{
    json_auto_t *ids = staging_list(node);
    json_t *records = json_array();
    struct error ignored;

    for (size_t i = 0; i < json_array_size(ids); i++) {
        AUTO(staging_done) struct staging staging = {0};
        if (staging_load(node, json_string_value(json_array_get(ids, i)), &staging, &ignored) > 0)
            json_array_append(records, staging.document);
    }
    return records;
}

static json_t *list_staged(const struct options *options)
{
    json_auto_t *records = load_records(options->host);
    json_t *ids = json_array(), *record;
    size_t index;

    json_array_foreach (records, index, record)
        json_array_append(ids, json_object_get(record, "attachment_id"));
    return ids;
}

/* With the operator's token, as in a trial installation, the node registers itself as a host if
 * need be. */
static int register_node(const struct client *client, struct api_poll *poll,
                         struct client_error *error)
{
    const char *name = poll->options->host;
    json_auto_t *body = json_pack("{ss}", "name", name);
    struct client_error ignored;
    int r = api_update_host(client, name, poll->host_id, error);

    if (r == -ENOENT &&
        client_call(client, "POST", CLIENT_PATH("hosts"), body, NULL, &ignored) >= 0)
        r = api_update_host(client, name, poll->host_id, error);
    has_tenants_token = r < 0 && client_error_is(error, "forbidden");
    return has_tenants_token ? 0 : r;
}

static void apply_listing(struct api_poll *poll, const json_t *record, const json_t *listed)
{
    json_t *id = json_object_get(record, "attachment_id");

    json_array_append(poll->multipath_ids, id);
    json_array_append(poll->attachments,
                      (json_t *)client_find_item(listed, "id", json_string_value(id)));
}

static int ask_for_host(const struct client *client, struct api_poll *poll, const json_t *records,
                        struct client_error *error)
{
    json_auto_t *listed = NULL;
    int r = client_list(client, CLIENT_PATH("hosts", poll->host_id, "attachments"), &listed, error);

    for (size_t i = 0; r == 0 && i < json_array_size(records); i++)
        apply_listing(poll, json_array_get(records, i), listed);
    return r;
}

/* The API lists a volume's attachments even while its catalog may be out of date, which it does not
 * do for a host's. So this has to check the catalog itself. */
static int ask_for_each(const struct client *client, struct api_poll *poll, const json_t *records,
                        struct client_error *error)
{
    const json_t *record;
    size_t index;

    json_array_foreach (records, index, record) {
        const struct attachment_key key = {client, json_text(record, "tenant_id"),
                                           .volume = json_text(record, "volume_id")};
        json_auto_t *listed = NULL;
        int r = attachment_list(&key, &listed, error);
        if (r < 0 && r != -ENOENT)
            return r;
        if (r == 0)
            apply_listing(poll, record, listed);
    }
    return client_check_current(client, error);
}

static int poll_staged(struct api_poll *poll, const struct client *client,
                       struct client_error *error)
{
    int r = *poll->host_id || has_tenants_token ? 0 : register_node(client, poll, error);
    json_auto_t *records = r < 0 ? NULL : load_records(poll->options->host);
    if (!json_array_size(records))
        return r;
    poll->attachments = json_array();
    poll->multipath_ids = json_array();
    r = (has_tenants_token ? ask_for_each : ask_for_host)(client, poll, records, error);
    /* The token may have been replaced with one of the other kind, so find out again at the next
     * poll. */
    if (r < 0 && client_error_is(error, "forbidden"))
        *poll->host_id = has_tenants_token = false;
    return r;
}

void embedded_agent_init(struct reconciler *reconciler, const struct options *options)
{
    static const struct reconciler_source staged = {poll_staged, list_staged,
                                                    .needs_multipath = true};

    reconciler_init(reconciler, options, &staged);
}

void embedded_agent_tick(struct reconciler *reconciler, char *status, size_t size)
{
    if (run_state_has_agent(NULL)) {
        reconciler_stand_by(reconciler);
        snprintf(status, size, "berth-agent looks after the volumes");
    } else {
        reconciler_tick(reconciler);
        reconciler_describe(reconciler, status, size);
    }
}

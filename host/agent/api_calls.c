#include "host/agent/api_calls.h"

#include <errno.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "common/log.h"
#include "host/drivers/api_attachment.h"
#include "host/linux/run_state.h"

int api_connect(const struct options *options, const char *token_file, struct api_client *api,
                struct client_error *error)
{
    *error = (struct client_error){0};
    api->client = (struct client){options->api, api->token, options->ca_file};
    return token_file ? client_token_read(api->token, token_file, &error->message) : 0;
}

/* The RNBD client opens a connection for each possible CPU, and an attach checks that number
 * against the tenant's quotas. */
int api_update_host(const struct client *client, const char *name, char id[ID_SIZE],
                    struct client_error *error)
{
    json_auto_t *body = json_pack("{s:i}", "cpus", get_nprocs_conf()), *host = NULL;
    int r = client_call(client, "PATCH", CLIENT_PATH("hosts", name), body, &host, error);

    if (r < 0)
        return r;
    if (!id_is_valid(json_text(host, "id"), NULL))
        return client_fail(error, -EPROTO, "the API gave a host without an ID");
    memcpy(id, json_text(host, "id"), ID_SIZE);
    return 0;
}

static int run_poll(struct job *job)
{
    struct api_poll *poll = CONTAINER_OF(job, struct api_poll, job);
    struct client_error error;
    struct api_client api;

    json_decref(poll->attachments);
    json_decref(poll->multipath_ids);
    poll->attachments = poll->multipath_ids = NULL;
    int r = api_connect(poll->options, poll->options->token_file, &api, &error)
                ?: poll->list(poll, &api.client, &error);
    job->error = error.message;
    return r;
}

void api_poll_start(struct api_poll *poll)
{
    job_start(&poll->job, run_poll);
}

static int register_host(const struct client *client, struct api_poll *poll,
                         struct client_error *error)
{
    char id[ID_SIZE];
    int r = api_update_host(client, poll->options->host, id, error)
                ?: run_state_name_agents_host(id, &error->message);

    if (r < 0)
        return r;
    memcpy(poll->host_id, id, ID_SIZE);
    log_info("keeping the volumes of host %s (%s)", poll->options->host, id);
    return 0;
}

int api_list_host_attachments(struct api_poll *poll, const struct client *client,
                              struct client_error *error)
{
    int r = *poll->host_id ? 0 : register_host(client, poll, error);

    if (r < 0)
        return r;
    poll->multipath_ids = run_state_list(NOTE_MULTIPATH, poll->host_id);
    return client_list(client, CLIENT_PATH("hosts", poll->host_id, "attachments"),
                       &poll->attachments, error);
}

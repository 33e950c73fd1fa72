#include "host/agent/api.h"

#include <errno.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "common/log.h"
#include "host/attachment.h"
#include "host/run_state.h"

int api_connect(const struct options *options, const char *token_file, struct api_client *api,
                struct client_error *error)
{
    *error = (struct client_error){0};
    api->client = (struct client){options->api, api->token, options->ca_file};
    return token_file ? client_token_read(api->token, token_file, &error->message) : 0;
}

/* The RNBD client opens a connection for each possible CPU, which an attach checks against quotas.
 */
int api_introduce(const struct client *client, const char *name, char id[ID_SIZE],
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

int api_poll_begin(struct api_poll *poll, struct api_client *api)
{
    json_decref(poll->attachments);
    json_decref(poll->stacked);
    poll->attachments = poll->stacked = NULL;
    return api_connect(poll->options, poll->options->token_file, api, &poll->job.error);
}

static int become_known(const struct client *client, struct api_poll *poll,
                        struct client_error *error)
{
    char id[ID_SIZE];
    int r = api_introduce(client, poll->options->host, id, error)
                ?: run_state_name_agents_host(id, &error->message);

    if (r < 0)
        return r;
    memcpy(poll->host_id, id, ID_SIZE);
    log_info("keeping the volumes of host %s (%s)", poll->options->host, id);
    return 0;
}

int api_poll_run(struct job *job)
{
    struct api_poll *poll = CONTAINER_OF(job, struct api_poll, job);
    struct api_client api;
    int r = api_poll_begin(poll, &api);

    if (r == 0 && !*poll->host_id)
        r = become_known(&api.client, poll, &job->error);
    if (r < 0)
        return r;
    poll->stacked = run_state_recall(NOTE_STACKED, poll->host_id);
    return client_list(&api.client, CLIENT_PATH("hosts", poll->host_id, "attachments"),
                       &poll->attachments, &job->error);
}

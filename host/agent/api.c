#include "host/agent/api.h"

#include <errno.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "common/log.h"
#include "host/attachment.h"
#include "host/run_state.h"

int api_connect(const struct options *options, struct api_client *api, struct client_error *error)
{
    *error = (struct client_error){0};
    api->client = (struct client){options->api, api->token, options->ca_file};
    return client_token_read(api->token, options->token_file, &error->message);
}

/* The RNBD client opens a connection for each possible CPU, which an attach checks against quotas.
 */
static int introduce(const struct client *client, struct api_poll *poll, struct client_error *error)
{
    json_auto_t *body = json_pack("{s:i}", "cpus", get_nprocs_conf()), *host = NULL;
    int r =
        client_call(client, "PATCH", CLIENT_PATH("hosts", poll->options->host), body, &host, error);

    if (r < 0)
        return r;
    const char *id = attachment_text(host, "id");
    if (!id_is_valid(id, NULL))
        return client_fail(error, -EPROTO, "the API gave a host without an ID");
    r = run_state_name_agents_host(id, &error->message);
    if (r < 0)
        return r;
    snprintf(poll->host_id, ID_SIZE, "%s", id);
    log_info("keeping the volumes of host %s (%s)", poll->options->host, id);
    return 0;
}

int api_poll_run(struct job *job)
{
    struct api_poll *poll = CONTAINER_OF(job, struct api_poll, job);
    struct api_client api;
    int r = api_connect(poll->options, &api, &job->error);

    json_decref(poll->attachments);
    json_decref(poll->stacked);
    poll->attachments = poll->stacked = NULL;
    if (r == 0 && !*poll->host_id)
        r = introduce(&api.client, poll, &job->error);
    if (r < 0)
        return r;
    poll->stacked = run_state_recall(NOTE_STACKED, poll->host_id);
    return client_list(&api.client, CLIENT_PATH("hosts", poll->host_id, "attachments"),
                       &poll->attachments, &job->error);
}

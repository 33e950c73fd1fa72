/* The agent's requests to the API. They block, so each runs in a job. */
#pragma once

#include "client/client.h"
#include "client/token.h"
#include "common/id.h"
#include "common/os/job.h"
#include "host/agent/options.h"

struct api_client {
    struct client client;
    char token[CLIENT_TOKEN_SIZE];
};

/* Prepares `api` for requests. It reads the token each time, so that a new token needs no restart.
 * With a NULL `token_file`, the caller fills in the token. */
int api_connect(const struct options *options, const char *token_file, struct api_client *api,
                struct client_error *error);

/* Tells the API how many CPUs the host has, and gives the host's ID. */
int api_update_host(const struct client *client, const char *name, char id[ID_SIZE],
                    struct client_error *error);

/* The job that asks the API which attachments this host should have. */
struct api_poll {
    struct job job;
    const struct options *options;
    /* Fills in the fields below. It runs on the job's thread. */
    int (*list)(struct api_poll *poll, const struct client *client, struct client_error *error);
    char host_id[ID_SIZE]; /* empty until the API has answered */

    /* The results, valid after a run that has succeeded. */
    json_t *attachments;
    /* The IDs of the attachments that had a multipath device here before the list was requested. If
     * the list lacks one of them, it has been detached. A device that was made later may be missing
     * only because the list is older. */
    json_t *multipath_ids;
};

void api_poll_start(struct api_poll *poll);

/* The `list` of berth-agent, which covers all of the host's attachments. */
int api_list_host_attachments(struct api_poll *poll, const struct client *client,
                              struct client_error *error);

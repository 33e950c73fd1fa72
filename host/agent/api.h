/* The agent's requests. They block, so each runs in a job. */
#pragma once

#include "client/token.h"
#include "common/id.h"
#include "host/agent/job.h"
#include "host/agent/options.h"

struct api_client {
    struct client client;
    char token[CLIENT_TOKEN_SIZE];
};

/* Reads the token, so that a new one needs no restart. Without a file, the caller fills it in. */
int api_connect(const struct options *options, const char *token_file, struct api_client *api,
                struct client_error *error);

/* Records the host's CPUs, and gives its ID. */
int api_introduce(const struct client *client, const char *name, char id[ID_SIZE],
                  struct client_error *error);

struct api_poll {
    struct job job;
    const struct options *options;
    char host_id[ID_SIZE]; /* empty until the API has answered */

    /* After a run that has succeeded. */
    json_t *attachments;
    /* The IDs of this host's stacks from before the list was asked for. What is among them and not
     * in the list has been detached, whereas a newer one may only be too new for it. */
    json_t *stacked;
};

/* Drops the last run's results, and connects. */
int api_poll_begin(struct api_poll *poll, struct api_client *api);

/* Asks for all of the host's attachments. */
int api_poll_run(struct job *job);

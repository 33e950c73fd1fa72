/* The REST calls that create, find and delete a volume's attachments. */
#pragma once

#include <stdint.h>

#include "client/client.h"
#include "common/id.h"

/* Identifies an attachment. Each text is a name or an ID. */
struct attachment_key {
    const struct client *client;
    const char *tenant, *volume;
    /* Set one of the two; a name needs a driver that `works_without_host`. */
    const char *host, *name;
};

struct attachment_settings {
    const char *protocol, *mode; /* NULL for the API's default */
    bool dedicated;
    bool fused_reads; /* for a line that the user maps by hand; mapping_map() decides by itself */
};

struct attachment {
    json_t *document; /* the API's answer, which owns the other members */
    const char *id, *session_id;
    const struct host_protocol *protocol;
    const json_t *details; /* how to connect; the protocol's driver has checked them */
    bool created;          /* attachment_create() made it, and did not find it there already */
};

/* Safe to repeat. Pass a zeroed attachment, and call attachment_done() whether or not this
 * succeeds. */
int attachment_create(const struct attachment_key *key, const struct attachment_settings *settings,
                      struct attachment *attachment, struct client_error *error);
/* -ENODATA if the API leaves out the attachment's details, as it does during a detach. */
int attachment_fetch(const struct attachment_key *key, const char *id,
                     struct attachment *attachment, struct client_error *error);
void attachment_done(struct attachment *attachment);

/* Returns 1 and the ID if the volume has that attachment, or 0. -ENOENT if the tenant, the
 * volume or the host is unknown. */
int attachment_find(const struct attachment_key *key, char id[ID_SIZE], struct client_error *error);

/* Gives a new array of all the volume's attachments, each with a valid "id". */
int attachment_list(const struct attachment_key *key, json_t **items, struct client_error *error);

/* Both take an attachment's JSON, from a list or a `document`. The size is one that the storage
 * node already serves. */
const char *attachment_id_of(const json_t *item);
uint64_t attachment_size_of(const json_t *item);

/* -ENOENT unless the host exists for this token. */
int attachment_check_host(const struct attachment_key *key, struct client_error *error);

/* -ENOENT unless the tenant exists for this token. */
int attachment_check_tenant(const struct attachment_key *key, struct client_error *error);

/* Detaches, which fences any device that is still mapped. A NULL ID deletes all of the volume's
 * attachments. */
int attachment_delete(const struct attachment_key *key, const char *id, struct client_error *error);

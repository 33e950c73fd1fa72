/* A volume's attachment, as the API keeps it. */
#pragma once

#include <stdint.h>

#include "client/client.h"
#include "common/id.h"

/* Each is a name or an ID. */
struct attachment_key {
    const struct client *client;
    const char *tenant, *volume;
    const char *host, *name; /* one of the two; only NBD can do without a host */
};

struct attachment_settings {
    const char *protocol, *mode; /* NULL for the API's default */
    bool dedicated;
    bool fused_reads; /* for a line that is handed on; a map decides by itself */
};

struct attachment {
    json_t *document; /* the API's answer, which owns the other members */
    const char *id, *session_id;
    const struct host_protocol *protocol;
    const json_t *details; /* how to connect; the protocol's driver has checked them */
    bool created;          /* attachment_create() made it, and did not find it there already */
};

/* Safe to repeat. Start from a zeroed attachment, and call attachment_done() either way. */
int attachment_create(const struct attachment_key *key, const struct attachment_settings *settings,
                      struct attachment *attachment, struct client_error *error);
/* -ENODATA if it comes without its details, as it does during a detach. */
int attachment_fetch(const struct attachment_key *key, const char *id,
                     struct attachment *attachment, struct client_error *error);
void attachment_done(struct attachment *attachment);

/* Returns 1 and the ID if the volume has that attachment, or 0. -ENOENT if the tenant, the
 * volume or the host is unknown. */
int attachment_find(const struct attachment_key *key, char id[ID_SIZE], struct client_error *error);

/* Gives a new array of all the volume's attachments, each with a valid "id". */
int attachment_list(const struct attachment_key *key, json_t **items, struct client_error *error);

/* Of a listed attachment, or of a document. The size is one that the storage node serves. */
const char *attachment_id_of(const json_t *item);
uint64_t attachment_size_of(const json_t *item);

/* -ENOENT unless the host exists for this token. */
int attachment_check_host(const struct attachment_key *key, struct client_error *error);

/* -ENOENT unless the tenant exists for this token. */
int attachment_check_tenant(const struct attachment_key *key, struct client_error *error);

/* Fences whatever device is still mapped. A NULL ID stands for all of the volume's. */
int attachment_delete(const struct attachment_key *key, const char *id, struct client_error *error);

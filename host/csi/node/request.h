/* What the calls of the node service have in common. */
#pragma once

#include "host/csi/node/staging.h"

struct node_request {
    struct call *call;
    const char *node;
    struct error *error; /* the call's, for call_check() */
    char path[PATH_MAX]; /* the path that the call is about, resolved */
    struct staging staging;
};

struct node_request node_request_of(struct call *call);
void node_request_done(struct node_request *request);

/* Claims the volume, and loads its staging record if it has one. */
int node_request_take(struct node_request *request, const char *handle, const char *path);

/* Loads the volume's staging record. Fails with NOT_FOUND unless the volume is staged or published
 * at that path. */
int node_request_locate(struct node_request *request, const char *handle, const char *path,
                        struct mount_point *point);

/* Gives the ID of the attachment that a publish_context names. */
int node_request_attachment(struct node_request *request, struct map context, const char **id);

/* Maps and grows the staged attachment as far as that is needed, with the node's own token. Returns
 * a descriptor from multipath_open(). */
int node_request_map(struct node_request *request, struct multipath *multipath);

/* Returns such a descriptor for an attachment that is mapped already. */
int node_request_open(struct node_request *request, struct multipath *multipath);

/* What the node's calls have in common. */
#pragma once

#include "host/csi/node/staging.h"

struct node_request {
    struct call *call;
    const char *node;
    struct error *error; /* the call's, for call_check() */
    char path[PATH_MAX]; /* the one that the call is about, resolved */
    struct staging staging;
};

struct node_request node_request_of(struct call *call);
void node_request_done(struct node_request *request);

/* Claims the volume, and loads its record if it has one. */
int node_request_take(struct node_request *request, const char *handle, const char *path);

/* Loads its record, and fails with NOT_FOUND unless it is staged or published at that path. */
int node_request_locate(struct node_request *request, const char *handle, const char *path,
                        struct mount_point *point);

/* The attachment that a publish_context names. */
int node_request_attachment(struct node_request *request, struct map context, const char **id);

/* Maps and grows the record's attachment as far as that is needed, under the node's own identity.
 * Returns the descriptor of multipath_open(). */
int node_request_map(struct node_request *request, struct multipath *multipath);

/* Returns that descriptor for one that is mapped. */
int node_request_open(struct node_request *request, struct multipath *multipath);

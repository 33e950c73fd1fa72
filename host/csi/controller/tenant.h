/* The controller's requests, under the identity that a call's secrets give or else its own. */
#pragma once

#include "host/csi/call.h"

#define TENANT_PATH(call, ...) CLIENT_PATH("tenants", (call)->tenant, __VA_ARGS__)

int tenant_connect(struct call *call, struct map secrets);

/* The same, and makes the text the call's handle. NOT_FOUND if it is none of that kind. */
int tenant_connect_to(struct call *call, struct map secrets, const char *text, const char *kind);

/* The same, and claims it. */
int tenant_claim(struct call *call, struct map secrets, const char *text, const char *kind);

/* Like client_call(), but a failure becomes the call's. */
int tenant_send(struct call *call, const char *method, struct client_path path, const json_t *body,
                json_t **reply);

/* For a change of something that is known to exist, so that what is missing is a parameter. */
int tenant_send_settings(struct call *call, const char *method, struct client_path path,
                         const json_t *body, json_t **reply);

int tenant_get(struct call *call, const char *collection, const char *name, json_t **object);

/* Connects to the volume of a handle, claims it, and gets it. */
int tenant_take_volume(struct call *call, struct map secrets, const char *text, json_t **volume);

/* Returns 1 and the object, or 0 if it does not exist. */
int tenant_find(struct call *call, const char *collection, const char *name, json_t **object);

/* What is missing counts as deleted only if the token sees the tenant, and the catalog is current.
 */
int tenant_delete(struct call *call, struct client_path path);

/* Claims and deletes what a handle names. What is no handle does not exist, which is success. */
int tenant_delete_object(struct call *call, struct map secrets, const char *text, const char *kind,
                         const char *collection);

/* FAILED_PRECONDITION if the volume or snapshot is lost, damaged or failed. The API answers the
 * repeat of a request with success, whatever has become of the object since. NULL passes. */
int tenant_require_usable(struct call *call, const json_t *object);

/* The controller's requests to the API. They use the tenant and token in a call's secrets, or else
 * the plugin's own. */
#pragma once

#include "host/csi/call.h"

#define TENANT_PATH(call, ...) CLIENT_PATH("tenants", (call)->tenant, __VA_ARGS__)

int tenant_connect(struct call *call, struct map secrets);

/* The same, and parses `text` into the call's handle. NOT_FOUND unless it is a handle of this
 * kind. */
int tenant_connect_to(struct call *call, struct map secrets, const char *text, const char *kind);

/* The same, and claims the object with call_claim(). */
int tenant_claim(struct call *call, struct map secrets, const char *text, const char *kind);

/* Like client_call(), but a failure also fails the CSI call. */
int tenant_send(struct call *call, const char *method, struct client_path path, const json_t *body,
                json_t **reply);

/* For changing an object that is known to exist. If the API then says "not found", it means
 * something that a parameter names. */
int tenant_send_settings(struct call *call, const char *method, struct client_path path,
                         const json_t *body, json_t **reply);

int tenant_get(struct call *call, const char *collection, const char *name, json_t **object);

/* Does tenant_claim() for a volume's handle, and fetches the volume. */
int tenant_take_volume(struct call *call, struct map secrets, const char *text, json_t **volume);

/* Returns 1 and the object, or 0 if it does not exist. */
int tenant_find(struct call *call, const char *collection, const char *name, json_t **object);

/* An object that is not found counts as deleted only if the token can see the tenant, and the
 * catalog is current. */
int tenant_delete(struct call *call, struct client_path path);

/* Claims and deletes the object that a handle names. A text that is not a valid handle names
 * nothing, so that succeeds. */
int tenant_delete_object(struct call *call, struct map secrets, const char *text, const char *kind,
                         const char *collection);

/* Fails with FAILED_PRECONDITION if the volume or snapshot is lost, damaged or failed. This check
 * is needed because the API answers a repeated request with success, whatever has become of the
 * object since. A NULL object passes. */
int tenant_require_usable(struct call *call, const json_t *object);

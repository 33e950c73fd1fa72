/* One CSI call, and what its handlers share. A handler that fails returns what call_refuse() or
 * call_check() gave it. */
#pragma once

#include <csi.pb-c.h>
#include <errno.h>
#include <pthread.h>

#include "common/list.h"
#include "host/agent/api_calls.h"
#include "host/csi/grpc/grpc.h"
#include "host/csi/handle.h"
#include "host/csi/options.h"
#include "model/name.h"

/* The key in publish_context. */
#define ATTACHMENT_KEY "attachment_id"

struct plugin {
    const struct csi_options *options;
    pthread_mutex_t lock;
    struct list claims;
};

struct call {
    struct plugin *plugin;
    struct grpc_call *grpc;
    const void *request; /* the method's message */

    struct handle handle; /* of the volume or snapshot that the request names */
    struct api_client api;
    const char *tenant; /* the tenant that the call acts for */
    char named_tenant[NAME_MAX_BYTES + 1];
    struct client_error error;

    struct list claim;
    char subject[320]; /* the object that call_claim() has claimed */
};

void plugin_init(struct plugin *plugin, const struct csi_options *options);

#define call_refuse(call, code, ...)                                                               \
    ((call)->grpc->status = (code), error_set(&(call)->grpc->message, -ECANCELED, __VA_ARGS__))

/* If `result` is negative, fails the call with `call->error`. Otherwise returns 0. */
int call_check(struct call *call, int result);

/* Makes `call->api` use the token in that file. */
int call_connect(struct call *call, const char *token_file);

int call_reply(struct call *call, const ProtobufCMessage *response);

/* Locks the named object against other calls until this call ends. Fails with ABORTED if another
 * call has it. */
int call_claim(struct call *call, const char *format, ...) PRINTF_LIKE(2);
void call_release(struct call *call);

int call_require(struct call *call, const char *field, bool is_present);

/* Fails with INVALID_ARGUMENT if that string field of the message is empty. */
#define REQUIRE_TEXT(call, message, field) call_require(call, #field, *(message)->field)

/* Fails with NOT_FOUND unless the text is a handle of this kind of object. */
int call_parse_handle(struct call *call, const char *text, const char *kind, struct handle *handle);

struct map {
    Csi__Pair *const *pairs;
    size_t count;
};

#define MAP_OF(message, field) ((struct map){(message)->field, (message)->n_##field})

/* Returns NULL if the key is absent. */
const char *map_get(struct map map, const char *key);

/* protobuf-c declares its strings as writable, though it never changes these. */
static inline Csi__Pair pair_of(const char *key, const char *value)
{
    Csi__Pair pair = CSI__PAIR__INIT;

    pair.key = (char *)key;
    pair.value = (char *)value;
    return pair;
}

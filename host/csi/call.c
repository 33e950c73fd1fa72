#include "host/csi/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *code;
    enum grpc_status status;
} statuses_by_code[] = {
    {"invalid_page_token", GRPC_ABORTED},       {"operation_in_progress", GRPC_ABORTED},
    {"name_taken", GRPC_ALREADY_EXISTS},        {"attachment_differs", GRPC_ALREADY_EXISTS},
    {"size_unsupported", GRPC_OUT_OF_RANGE},    {"qos_unenforceable", GRPC_INVALID_ARGUMENT},
    {"unauthenticated", GRPC_UNAUTHENTICATED},  {"not_found", GRPC_NOT_FOUND},
    {"no_space", GRPC_RESOURCE_EXHAUSTED},      {"reservation_exceeded", GRPC_RESOURCE_EXHAUSTED},
    {"limit_reached", GRPC_RESOURCE_EXHAUSTED},
};

void plugin_init(struct plugin *plugin, const struct csi_options *options)
{
    *plugin = (struct plugin){options, .lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&plugin->claims);
}

/* An uncertain outcome gives UNAVAILABLE. That tells an orchestrator that the call may have taken
 * effect, so that it repeats or undoes the call. */
static enum grpc_status status_of(int result, const struct client_error *error)
{
    if (result == -EAGAIN)
        return GRPC_UNAVAILABLE;
    for (size_t i = 0; i < ARRAY_COUNT(statuses_by_code); i++) {
        if (client_error_is(error, statuses_by_code[i].code))
            return statuses_by_code[i].status;
    }
    switch (result) {
    case -EBUSY:
        return GRPC_FAILED_PRECONDITION;
    case -EDQUOT:
        return GRPC_RESOURCE_EXHAUSTED;
    case -EACCES:
        return error->status ? GRPC_PERMISSION_DENIED : GRPC_UNAVAILABLE;
    case -EINVAL:
        return GRPC_INVALID_ARGUMENT;
    default:
        return GRPC_UNAVAILABLE;
    }
}

int call_check(struct call *call, int result)
{
    if (result >= 0)
        return 0;
    return call_refuse(call, status_of(result, &call->error), "%s", call->error.message.text);
}

int call_connect(struct call *call, const char *token_file)
{
    int r = api_connect(&call->plugin->options->agent, token_file, &call->api, &call->error);

    return call_check(call, r < 0 ? -EAGAIN : 0);
}

int call_reply(struct call *call, const ProtobufCMessage *response)
{
    struct grpc_call *grpc = call->grpc;

    grpc->reply = malloc(protobuf_c_message_get_packed_size(response) + 1);
    if (!grpc->reply)
        return call_refuse(call, GRPC_UNAVAILABLE, "out of memory");
    grpc->reply_bytes = protobuf_c_message_pack(response, grpc->reply);
    return 0;
}

int call_claim(struct call *call, const char *format, ...)
{
    struct plugin *plugin = call->plugin;
    bool is_taken = false;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(call->subject, sizeof(call->subject), format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&plugin->lock);
    list_for_each (struct call, other, &plugin->claims, claim)
        is_taken |= strcmp(other->subject, call->subject) == 0;
    if (!is_taken)
        list_append(&plugin->claims, &call->claim);
    pthread_mutex_unlock(&plugin->lock);
    return is_taken ? call_refuse(call, GRPC_ABORTED, "another call for it is still running") : 0;
}

void call_release(struct call *call)
{
    pthread_mutex_lock(&call->plugin->lock);
    list_remove(&call->claim);
    pthread_mutex_unlock(&call->plugin->lock);
}

int call_require(struct call *call, const char *field, bool is_present)
{
    return is_present ? 0 : call_refuse(call, GRPC_INVALID_ARGUMENT, "%s is required", field);
}

int call_parse_handle(struct call *call, const char *text, const char *kind, struct handle *handle)
{
    if (handle_parse(text, kind, handle))
        return 0;
    return call_refuse(call, GRPC_NOT_FOUND, "'%.128s' is not of the form ten_ID/%s_ID", text,
                       kind);
}

/* If a key is repeated, its last value counts, as protobuf specifies. */
const char *map_get(struct map map, const char *key)
{
    for (size_t i = map.count; i--;) {
        if (strcmp(map.pairs[i]->key, key) == 0)
            return map.pairs[i]->value;
    }
    return NULL;
}

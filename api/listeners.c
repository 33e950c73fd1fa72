#include "api/listeners.h"

#include "api/http/dispatch.h"
#include "common/http/server.h"
#include "common/log.h"

static int start_one(const struct options *options, struct api *api,
                     const struct listen_address *address, struct http_server **server,
                     struct error *error)
{
    const struct http_server_config config = {*address,
                                              dispatch_request,
                                              api,
                                              .has_tls = options->tls_cert && !address->socket_path,
                                              .note_malformed = dispatch_malformed,
                                              .evictions = &api->evictions};
    char endpoint[ENDPOINT_TEXT_SIZE];
    const char *place = address->socket_path ?: endpoint_format(endpoint, &address->endpoint);

    if (!config.has_tls && !listen_address_is_local(address))
        return error_set(error, -EINVAL,
                         "systemd's socket on %s would carry tokens in plain HTTP; set tls_cert "
                         "and tls_key",
                         place);
    int r = http_server_start(&config, server, error);
    if (r == 0)
        log_info("listening on %s%s%s", address->socket_path ? "unix:" : "", place,
                 config.has_tls ? " with HTTPS" : "");
    return r;
}

int listeners_start(struct listeners *listeners, const struct options *options, struct api *api,
                    struct error *error)
{
    struct listen_address addresses[ARRAY_COUNT(listeners->servers)];
    int r = 0, count = listen_addresses_inherit(addresses, LISTENERS_MAX, error);

    if (count < 0)
        return count;
    for (size_t i = 0; i < options->listener_count; i++)
        addresses[count++] = options->addresses[i];
    if (!count)
        listen_address_parse(DEFAULT_LISTEN, DEFAULT_PORT, &addresses[count++]);
    for (int i = 0; r == 0 && i < count; i++)
        r = start_one(options, api, &addresses[i], &listeners->servers[i], error);
    return r;
}

void listeners_stop(struct listeners *listeners)
{
    for (size_t i = 0; i < ARRAY_COUNT(listeners->servers); i++)
        http_server_stop(listeners->servers[i]);
}

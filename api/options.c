#include "api/options.h"

#include "api/core/catalog_share.h"
#include "common/net/server_certificate.h"
#include "common/sql/postgres.h"
#include "model/tenant.h"

static int add_listener(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    struct listen_address *address = &options->addresses[options->listener_count++];

    if (listen_address_parse(value->text, DEFAULT_PORT, address) < 0)
        return error_set(error, -EINVAL, "'%s' is not a numeric IP:PORT or unix:PATH", value->text);
    if (!options->tls_cert && !listen_address_is_local(address))
        return error_set(error, -EINVAL,
                         "%s would send tokens over the network in plain HTTP; give a certificate "
                         "and its key, or listen on a loopback address or unix:PATH",
                         value->text);
    return 0;
}

static int take_catalog(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    int r = catalog_find_place(value->text, &options->catalog_place, error);

    if (r == 0 && value->line && *options->catalog_place != '/' && !postgres_is_uri(value->text))
        return error_set(error, -EINVAL, "the path has to start with a /");
    return r;
}

static int take_moved_file(void *context, const struct setting_value *value, struct error *error)
{
    const struct options *options = context;

    if (!postgres_is_uri(options->catalog_place ?: ""))
        return error_set(error, -EINVAL, "it needs a postgresql:// URI as the catalog");
    return setting_take_text(context, value, error);
}

static int take_share(void *context, const struct setting_value *value, struct error *error)
{
    struct options *options = context;
    uint64_t bytes;

    if (parse_size(value->text, &bytes) < 0 || bytes < CATALOG_SHARE_LEAST_BYTES || bytes > TIB)
        return error_set(error, -EINVAL, "'%s' is not a size from 1MiB to 1TiB", value->text);
    options->service.catalog_share_bytes = bytes;
    return 0;
}

static int load_files(const void *context, struct error *error)
{
    const struct options *options = context;

    return options->tls_cert ? certificate_load(options->tls_cert, options->tls_key, error) : 0;
}

#define AT(field) .offset = offsetof(struct options, field)

static const struct setting settings[] = {
    {"state-dir", "DIR", "where to keep the state; made if it is missing", setting_take_text,
     AT(service.state_dir), .traits = SETTING_REQUIRED | SETTING_PATH},
    {"node", "SOCKET", "the control socket of berth-blockd; without it, nodes have to join",
     setting_take_socket, AT(node_socket), .traits = SETTING_PATH},
    {"tls-cert", "FILE", "a certificate chain, with which every IP:PORT serves HTTPS",
     setting_take_text, AT(tls_cert), .partner = "tls-key",
     .traits = SETTING_CREDENTIAL | SETTING_LIVE},
    {"tls-key", "FILE", "its key", setting_take_text, AT(tls_key), .partner = "tls-cert",
     .traits = SETTING_CREDENTIAL | SETTING_LIVE},
    {"listen", "ADDRESS",
     "IP:PORT or unix:PATH, beside systemd's sockets; with neither, " DEFAULT_LISTEN, add_listener,
     .repeats = LISTENERS_MAX},
    {"catalog", "URI", "a path, sqlite:PATH or a postgresql:// URI (default DIR/catalog.db)",
     .take = take_catalog},
    {"admin-token-file", "FILE", "the operator's token, made if missing (default DIR/admin.token)",
     setting_take_text, AT(admin_token_file), .traits = SETTING_CREDENTIAL},
    {"cluster-key", "FILE",
     "what nodes know it by, made at the first join (default DIR/cluster.pem)", setting_take_text,
     AT(cluster_key_file), .traits = SETTING_PATH},
    {"node-timeout", "TIME", "after how long a silent node counts as unreachable, and fails over",
     setting_take_seconds, AT(service.node_timeout_seconds), .least = 1, .fallback = "5s",
     .traits = SETTING_LIVE},
    {"token-lifetime", "TIME", "the longest that an issued token lasts, such as 90d",
     setting_take_seconds, AT(service.token_lifetime_seconds), .least = 1, .traits = SETTING_LIVE},
    {"request-rate", "N", "requests in a second for each tenant and host", setting_take_count,
     AT(service.requests_per_second), .most = REQUESTS_PER_SECOND_MAX, .fallback = "100",
     .traits = SETTING_LIVE},
    {"keep-deleted", "TIME", "how long a deleted volume can be restored", setting_take_seconds,
     AT(service.keep_deleted_seconds), .fallback = "0", .traits = SETTING_LIVE},
    {"keep-audit", "TIME", "how long the audit trail keeps an event", setting_take_seconds,
     AT(service.keep_audit_seconds), .least = 1, .fallback = "90d", .traits = SETTING_LIVE},
    {"catalog-share", "SIZE",
     "bounds a tenant's audit events and objects; 256MiB, or less on a small disk", take_share,
     AT(service.catalog_share_bytes), .traits = SETTING_LIVE},
    {"restore", "FILE", "replace the catalog with a backup, and end", setting_take_text,
     AT(restore_file), .traits = SETTING_ACTION},
    {"move-catalog", "FILE", "move this SQLite catalog into the one in PostgreSQL, and end",
     take_moved_file, AT(moved_file), .traits = SETTING_ACTION},
    SETTINGS_END,
};

const struct program api_program = {
    .name = "berth-api",
    .summary = "serve Berth's REST API",
    .description = "Serves Berth's REST API, keeps its catalog, and steers berth-blockd.",
    .config_path = CONFIG_DIRECTORY "/api.conf",
    .settings = settings,
    .options_bytes = sizeof(struct options),
    .load_files = load_files,
};

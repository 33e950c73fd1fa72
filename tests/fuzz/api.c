/* berth-api's options, and its routes on a catalog that has one object of each kind. No node
 * answers, but a request is read before that matters. */
#include <stdio.h>

#include "api/http/api.h"
#include "api/http/dispatch.h"
#include "api/ops/tokens.h"
#include "api/options.h"
#include "api/rest/routes.h"
#include "common/file.h"
#include "common/sql/sqlite.h"
#include "tests/fuzz/http.h"

#define ZEROS "_000000000000000000000000'"

static const char objects[] =
    "UPDATE catalog SET unchecked_at = NULL;"
    "INSERT INTO nodes (id, name, reachable) VALUES ('nod" ZEROS ", 'x', 1);"
    "INSERT INTO qos_policies VALUES ('qos" ZEROS ", 'x', '{}', 0);"
    "INSERT INTO hosts (id, name, registered, cpus, created_at)"
    " VALUES ('hst" ZEROS ", 'x', 1, 1, 0);"
    "INSERT INTO volumes (id, kind, tenant_id, name, node_id, pool, size_bytes, thick, state,"
    " created_at, qos, labels, is_charged) SELECT column1, column2, id, 'x', 'nod" ZEROS
    ", 'x', 4096, 0,"
    " 'available', 0, '{}', '{\"a\":\"b\"}', 0"
    " FROM (VALUES ('vol" ZEROS ", 'volume'), ('snp" ZEROS ", 'snapshot')), tenants;";

static const struct service_settings defaults = {.state_dir = ".", .requests_per_second = 1000000};
static struct api api = {
    .service = {&defaults, .nodes = {.server = "unix:no-node", .key_file = "cluster.pem"}},
    .routes = api_routes};
static char authorization[128] = "Bearer ";
static sqlite3 *original;

static void copy_database(sqlite3 *from, sqlite3 *to)
{
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");
    int r = sqlite3_backup_step(backup, -1);

    assert(r == SQLITE_DONE);
    sqlite3_backup_finish(backup);
}

void fuzz_set_up(void)
{
    static const char tenant[] = "POST\n/v1/tenants\n\n{\"name\":\"x\"}";
    struct error error;

    /* Or a join would call whatever address the input names. */
    api.service.nodes.is_closing = true;
    rate_limits_init(&api.rate_limits);
    readiness_init(&api.readiness);
    int r = service_open(&api.service, "catalog.db", &error)
                ?: token_set_up_operator(&api.service.catalog, "token", &error);
    assert(r == 0);
    read_small_file("token", strchr(authorization, '\0'), 100);
    authorization[strcspn(authorization, "\n")] = '\0';
    fuzz_http((struct input){(const uint8_t *)tenant, strlen(tenant)}, dispatch_request, &api,
              authorization);
    r = sqlite3_exec(sqlite_handle(api.service.catalog.writer), objects, NULL, NULL, NULL)
            ?: sqlite3_open(":memory:", &original);
    assert(r == 0 && sql_changes(api.service.catalog.writer) == 2);
    copy_database(sqlite_handle(api.service.catalog.writer), original);
}

void fuzz_one(unsigned choice, struct input input)
{
    AUTO(free_text) char *text = input_text(input);

    if (choice == 0) {
        fuzz_settings(&api_program, input);
        return;
    }
    int64_t changes = sqlite3_total_changes64(sqlite_handle(api.service.catalog.writer));
    fuzz_http(input, dispatch_request, &api, choice == 1 ? text : authorization);
    /* One change is the audit event of a refusal. Now and then those go too. */
    int64_t now = sqlite3_total_changes64(sqlite_handle(api.service.catalog.writer));
    if (now - changes > 1 || now / 1000 != changes / 1000)
        copy_database(original, sqlite_handle(api.service.catalog.writer));
}

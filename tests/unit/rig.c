#include "tests/unit/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/sendfile.h>

#include "api/catalog/copies/backup.h"
#include "api/catalog/nodes.h"
#include "api/catalog/outbox.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "api/core/push.h"
#include "api/nodes/reports.h"
#include "api/ops/attach.h"
#include "api/ops/tenants.h"
#include "api/recovery/catalog_backup.h"
#include "common/file.h"
#include "model/node_protocol.h"
#include "tests/unit/unit.h"

struct rig rig;

static struct service_settings settings = {.state_dir = rig.folder, .node_timeout_seconds = 5};
static struct file_path catalog_path;

static struct fake_node {
    const char *id, *address;
    json_t *messages; /* by ID */
    json_t *history;
} fakes[] = {{NODE_A, .address = "192.0.2.1:7421"}, {NODE_B, .address = "192.0.2.2:7421"}};

static json_t *describe_pool(const char *name, const char *shared_id)
{
    return json_pack("{ss ss* ss si sI sI sI sb sb ss}", "name", name, "shared_id", shared_id,
                     "cache", "direct", "block_bytes", 512, "total_bytes", (json_int_t)TIB,
                     "free_bytes", (json_int_t)TIB, "max_volume_bytes", (json_int_t)TIB, "full",
                     false, "reflinks", true, "health", "ok");
}

static json_t *describe(const struct fake_node *node)
{
    json_t *status =
        json_pack("{ss ss si sb s[] s[{ss si ss}] s[{ss si sb si si}] s[o o]}", "id", node->id,
                  "version", "1", "protocol", NODE_PROTOCOL_NEWEST, "restored", false, "rdma",
                  "nbd", "host", "192.0.2.1", "port", 10809, "tls", "required", "nvme", "address",
                  "192.0.2.1", "port", 4420, "up", true, "max_io_bytes", 4096, "max_commands", 64,
                  "pools", describe_pool("default", NULL), describe_pool("ceph", "shared"));

    json_object_update(status, node->history);
    return status;
}

static json_t *list_objects(const struct fake_node *node)
{
    json_t *items = json_array(), *message;
    const char *id;

    json_object_foreach (node->messages, id, message) {
        AUTO(free_text) char *text = json_dumps(message, JSON_COMPACT);

        json_array_append_new(items,
                              json_pack("{ss sO ss}", "id", id, "generation",
                                        json_object_get(message, "generation"), "message", text));
    }
    return items;
}

static json_t *answer(struct fake_node *node, const struct http_call *call)
{
    const char *last = strrchr(call->path, '/') + 1;
    json_auto_t *body = json_deep_copy(call->body);

    json_object_update_existing(node->history, body);
    if (text_equals(last, "node") || text_equals(last, "restores"))
        return describe(node);
    if (text_equals(last, "export"))
        return json_pack("{ss ss ss}", "name", "x", "tls_identity", NODE_A, "tls_key", "00");
    if (text_equals(last, "credential"))
        return json_pack("{ss ss sn}", "subsystem_nqn", "a", "host_nqn", "b", "secrets");
    if (strstr(last, "after="))
        return json_pack("{so}", "items",
                         text_equals(last, "objects?after=") ? list_objects(node) : json_array());
    if (json_is_true(json_object_get(body, "deleted")))
        json_object_del(node->messages, last);
    else if (text_equals(call->method, "PUT"))
        json_object_set(node->messages, last, body);
    return json_object();
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap needs this name
int __wrap_http_client_call(const struct http_call *call, struct http_answer *reply,
                            struct error *error);

int __wrap_http_client_call(const struct http_call *call, struct http_answer *reply,
                            struct error *error)
{
    struct fake_node *node = &fakes[strstr(call->server, fakes[1].address) != NULL];
    bool is_faulty =
        rig.faulty_path && !strncmp(call->path, rig.faulty_path, strlen(rig.faulty_path));

    if (is_faulty && !rig.fault)
        return error_set(error, -ETIMEDOUT, "the test has cut it off");
    if (is_faulty && !json_is_true(json_object_get(call->body, "deleted")))
        *reply = (struct http_answer){409, .body = json_pack("{ss}", "code", rig.fault)};
    else
        *reply = (struct http_answer){200, .body = answer(node, call)};
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier)

const json_t *rig_message(const char *node_id, const char *id)
{
    return json_object_get(fakes[text_equals(node_id, NODE_B)].messages, id);
}

struct op *rig_begin(void)
{
    op_done(&rig.op);
    rig.problem = (struct problem){0};
    rig.op = op_start_job(&rig.service, &rig.problem);
    assert_int_equal(op_begin(&rig.op), 0);
    return &rig.op;
}

static void join(struct fake_node *fake)
{
    AUTO(node_status_done) struct node_status status = {0};
    struct storage_node node = node_new(fake->id);

    fake->messages = json_object();
    fake->history = json_pack("{sn si si}", "epoch", "restores", 0, "generation", 0);
    json_auto_t *report = describe(fake);
    TEXT_SET(node.address, fake->address);
    assert_int_equal(node_status_read(report, &status), 0);
    assert_int_equal(RUN(nodes_insert(op->db, &node) ?: report_record(op->db, &status, NULL)), 0);
    assert_int_equal(RUN(freshness_check(op->db, node.id, &status.history, false)),
                     FRESHNESS_CURRENT);
}

static void open_service(void)
{
    struct error error;

    rig.service = (struct service){.settings = &settings};
    TEXT_SET(rig.service.nodes.key_file, path_with_suffix(rig.folder, "/key").text);
    assert_int_equal(service_open(&rig.service, catalog_path.text, &error), 0);
}

int rig_set_up(UNUSED void **state)
{
    struct tenant tenant = tenant_new();

    rig = (struct rig){.folder = "/dev/shm/berth-XXXXXX"};
    assert_non_null(mkdtemp(rig.folder));
    catalog_path = path_with_suffix(rig.folder, "/catalog.db");
    open_service();
    rig.op = op_start(&rig.service, &rig.problem);
    join(&fakes[0]);
    join(&fakes[1]);
    TEXT_SET(tenant.name, "acme");
    return RUN(tenant_create(op, &tenant, false, rig.tenant_id)) == 1 ? 0 : -1;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *position)
{
    return remove(path);
}

int rig_tear_down(UNUSED void **state)
{
    op_done(&rig.op);
    service_close(&rig.service);
    for (size_t i = 0; i < ARRAY_COUNT(fakes); i++) {
        json_decref(fakes[i].messages);
        json_decref(fakes[i].history);
    }
    return nftw(rig.folder, remove_entry, 4, FTW_DEPTH);
}

void rig_push_all(void)
{
    struct change change;

    while (RUN(outbox_find_next(op->db, NULL, 0, INT64_MAX, &change)) == 0)
        assert_int_equal(push_to(&rig.op.calls, change.node_id, change.object_id), 0);
}

struct volume_order rig_order(const char *name, const char *pool)
{
    struct volume_order order = {volume_new(KIND_VOLUME, rig.tenant_id),
                                 .placement = {pool, .node_id = NODE_A}};

    TEXT_SET(order.volume.name, name);
    order.volume.size_bytes = MIB;
    return order;
}

struct volume rig_add_volume(const char *name, const char *pool)
{
    struct volume_order order = rig_order(name, pool);
    char id[ID_SIZE];

    assert_int_equal(RUN(volume_create(op, &order, id)), 1);
    return rig_volume(id);
}

struct attachment rig_attach(const char *volume_id, const char *host, enum protocol protocol)
{
    const struct attach_order order = {rig.tenant_id, volume_id, host, .protocol = protocol,
                                       .mode = MODE_RW};
    struct attachment attachment;
    json_auto_t *access = NULL;

    assert_int_equal(RUN(volume_attach(op, &order, &attachment, &access)), 1);
    return attachment;
}

struct volume rig_volume(const char *id)
{
    struct volume volume;

    assert_int_equal(RUN(volumes_load(op->db, id, &volume)), 0);
    return volume;
}

struct tenant rig_tenant(void)
{
    struct tenant tenant;

    assert_int_equal(RUN(tenants_load(op->db, rig.tenant_id, &tenant)), 0);
    return tenant;
}

void rig_back_up(void)
{
    AUTO(close_fd) int from = -1, to = creat(path_with_suffix(rig.folder, "/backup").text, 0600);

    assert_int_equal(RUN(catalog_back_up(op, &from)), 0);
    assert_true(sendfile(to, from, NULL, GIB) > 0);
}

void rig_restore(void)
{
    struct error error;

    op_done(&rig.op);
    service_close(&rig.service);
    assert_int_equal(backup_restore(path_with_suffix(rig.folder, "/backup").text, rig.folder,
                                    catalog_path.text, path_with_suffix(rig.folder, "/key").text,
                                    &error),
                     0);
    open_service();
    rig.op = op_start(&rig.service, &rig.problem);
}

#include "api/nodes/messages.h"

#include "api/catalog/attachments.h"
#include "api/catalog/header.h"
#include "api/catalog/hosts.h"
#include "api/catalog/moves.h"
#include "api/catalog/policies.h"
#include "api/catalog/pool_settings.h"
#include "api/catalog/sessions.h"
#include "api/catalog/shares.h"
#include "api/catalog/tenants.h"
#include "api/catalog/volumes.h"
#include "model/record_json.h"
#include "quota/shares_json.h"

struct draft {
    struct sql_db *db;
    const char *id;
    const struct storage_node *node;
    json_t *message;
};

static int add_record(const struct draft *draft, const struct record_type *type, const void *record)
{
    return record_add_to_message(type, record, draft->node->protocol, draft->message);
}

/* Takes over the object, and adds its members. */
static int add_members(const struct draft *draft, json_t *members)
{
    return json_object_update_new(draft->message, members) < 0 ? -ENOMEM : 0;
}

/* Once a move's copy is whole, the volume's message has the node take that copy for the volume. */
static int add_arrival(const struct draft *draft)
{
    struct move move;
    int r = moves_load(draft->db, draft->id, &move);

    if (r < 0 || !move.is_copied)
        return ignore_missing(r);
    bool is_from_here = text_equals(move.from_node_id, draft->node->id);
    return add_members(draft, json_pack("{ss ss*}", "move", move.id, "previous_pool",
                                        is_from_here ? move.from_pool : NULL));
}

static int describe_volume(const struct draft *draft)
{
    struct volume volume;
    int r = volumes_load(draft->db, draft->id, &volume);

    if (r < 0)
        return r;
    r = add_members(draft, json_pack("{sb so*}", "has_data", volume.state != VOLUME_CREATING,
                                     "lost", volume.state == VOLUME_LOST ? json_true() : NULL));
    return r ?: add_record(draft, &volume_type, &volume) ?: add_arrival(draft);
}

static int describe_move(const struct draft *draft)
{
    struct move move;
    int r = moves_load(draft->db, draft->id, &move) ?: add_record(draft, &move_type, &move);

    return r ?: add_members(draft, json_pack("{s{ss}}", "about", "tenant_id", move.tenant_id));
}

static int describe_session(const struct draft *draft)
{
    char access[NVME_ACCESS_TEXT_SIZE] = "";
    struct session session = {0};
    int r =
        sessions_load(draft->db, draft->id, &session) ?: add_record(draft, &session_type, &session);

    if (r < 0 || !protocol_has(session.protocol, PROTOCOL_IS_NVME))
        return r;
    r = hosts_load_nvme_access(draft->db, session.host_id, session.tenant_id, access);
    if (r == 0 && *access)
        r = add_members(draft, json_pack("{so}", "nvme_access", json_loads(access, 0, NULL)));
    const char *transport = protocol_has(session.protocol, PROTOCOL_USES_RDMA) ? NULL : "tcp";
    return r
               ?: add_members(draft,
                              json_pack("{ss* ss*}", "nvme_host", text_if_any(session.host_id),
                                        "nvme_transport", transport));
}

static int describe_attachment(const struct draft *draft)
{
    struct attachment attachment;

    return attachments_load(draft->db, draft->id, &attachment)
               ?: add_record(draft, &attachment_type, &attachment);
}

static int describe_tenant(const struct draft *draft)
{
    struct node_share share = {0};
    struct tenant tenant;
    int r = tenants_load(draft->db, draft->id, &tenant) ?: add_record(draft, &tenant_type, &tenant);

    r = r ?: ignore_missing(shares_load(draft->db, draft->id, draft->node->id, &share));
    if (r < 0 || !share.has_share)
        return r;
    return add_members(draft, json_pack("{so}", "share", share_to_json(&share.claimant.share)));
}

static int describe_policy(const struct draft *draft)
{
    struct policy policy;

    return policies_load(draft->db, draft->id, &policy) ?: add_record(draft, &policy_type, &policy);
}

static int describe_pool(const struct draft *draft)
{
    struct pool_settings settings;

    return pool_settings_load(draft->db, draft->id, &settings)
               ?: add_record(draft, &pool_settings_type, &settings);
}

static int (*const describers[KIND_COUNT])(const struct draft *draft) = {
    [KIND_VOLUME] = describe_volume,
    [KIND_SNAPSHOT] = describe_volume,
    [KIND_MOVE] = describe_move,
    [KIND_SESSION] = describe_session,
    [KIND_ATTACHMENT] = describe_attachment,
    [KIND_TENANT] = describe_tenant,
    [KIND_POLICY] = describe_policy,
    [KIND_POOL_SETTINGS] = describe_pool,
};

/* Data that is to be gone must go in a shared pool too, whichever node has had it last. So its
 * tombstone has a term above any other. */
static int describe_tombstone(const struct draft *draft, const struct change *change)
{
    enum object_kind kind = kind_of(change->object_id);

    if (change->scope == REMOVES_RECORD)
        return add_members(draft, json_pack("{sb}", "moved", true));
    if (change->scope == REMOVES_OBJECT && (kind_is_volume_or_snapshot(kind) || kind == KIND_MOVE))
        return add_members(draft, json_pack("{sI}", "term", (json_int_t)change->generation));
    return 0;
}

int message_for(struct sql_db *db, const struct change *change, const struct storage_node *node,
                json_t **message)
{
    struct catalog_header header = {0};
    uint64_t horizon = 0;
    int r = header_load(db, &header) ?: outbox_horizon(db, node->id, &horizon);

    *message = json_pack("{ss sI sI sI sb}", "epoch", header.epoch, "restores",
                         (json_int_t)header.restores, "generation", (json_int_t)change->generation,
                         "horizon", (json_int_t)horizon, "deleted", change->deleted);
    if (r < 0 || !*message)
        return r ?: -ENOMEM;
    const struct draft draft = {db, change->object_id, node, *message};
    return change->deleted ? describe_tombstone(&draft, change)
                           : must_exist(describers[kind_of(change->object_id)](&draft));
}

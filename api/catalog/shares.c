#include "api/catalog/shares.h"

#include "api/catalog/sql/query.h"
#include "common/clock.h"
#include "model/protocol.h"
#include "quota/qos_json.h"
#include "quota/shares_json.h"

#define OF_NODE " WHERE tenant_id = $1 AND node_id = $2"

// clang-format off
#define SELECT_SHARES(counts)                                                                      \
    "SELECT node_id, share, held, demand, reachable, " counts ","                                  \
    " EXISTS (SELECT 1 FROM changes c WHERE c.object_id = $1 AND c.node_id = s.node_id)"           \
    " FROM shares s JOIN nodes n ON n.id = node_id"
#define COUNT_SESSIONS(condition)                                                                  \
    "(SELECT count(*) FROM sessions e"                                                             \
    " WHERE e.node_id = s.node_id AND e.tenant_id = s.tenant_id" condition ")"
#define SELECT_COUNTED_SHARES                                                                      \
    SELECT_SHARES(COUNT_SESSIONS("") ", " COUNT_SESSIONS(" AND " IS_AMONG("e.protocol", "$2"))     \
                  ", " COUNT_SESSIONS(" AND " IS_AMONG("e.protocol", "$3")))
// clang-format on

static struct node_share read_share(struct sql_row *row)
{
    char share[QOS_TEXT_SIZE], held[QOS_TEXT_SIZE], demand[QOS_TEXT_SIZE];
    struct node_share read = {0};

    sql_read(row, SQL_TARGETS(INTO(read.node_id), INTO(share), INTO(held), INTO(demand),
                              INTO(read.claimant.is_reachable), INTO(read.claimant.sessions),
                              INTO(read.claimant.queued_sessions),
                              INTO(read.claimant.rdma_sessions), INTO(read.is_unconfirmed)));
    read.has_share = *share;
    read.claimant.share = share_parse(share);
    read.claimant.held = share_parse(held).quota;
    read.claimant.demand = demand_parse(demand);
    return read;
}

int shares_load_all(struct sql_db *db, const char *tenant_id, struct node_share **shares,
                    size_t *count)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    const struct choice_set queued =
        choice_set(protocol_names, protocols_with(PROTOCOL_HAS_QUEUES));
    const struct choice_set rdma = choice_set(protocol_names, protocols_with(PROTOCOL_USES_RDMA));
    int r = sql_query(
        db, &row, SELECT_COUNTED_SHARES " WHERE tenant_id = $1 ORDER BY asked_at_us DESC, node_id",
        SQL_TEXT(tenant_id), SQL_TEXT(queued.text), SQL_TEXT(rdma.text));

    while (r >= 0 && (r = sql_next(row)) > 0) {
        struct node_share *longer = reallocarray(*shares, *count + 1, sizeof(*longer));

        if (!longer)
            return -ENOMEM;
        *shares = longer;
        longer[(*count)++] = read_share(row);
    }
    return r;
}

int shares_load(struct sql_db *db, const char *tenant_id, const char *node_id,
                struct node_share *share)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(db, &row, SELECT_SHARES("0, 0, 0") OF_NODE, SQL_TEXT(tenant_id),
                      SQL_TEXT(node_id))
                ?: sql_next(row);

    if (r > 0)
        *share = read_share(row);
    return r == 0 ? -ENOENT : MIN(r, 0);
}

int shares_list_tenants(struct sql_db *db, const char *id, json_t **tenant_ids)
{
    return catalog_get_ids(db, tenant_ids,
                           "SELECT id FROM tenants t WHERE (id = $1 OR policy_id = $1)"
                           " AND EXISTS (SELECT 1 FROM shares WHERE tenant_id = t.id)",
                           SQL_TEXT(id));
}

static int format_amounts(char text[QOS_TEXT_SIZE], const struct quota_amounts *amounts)
{
    return qos_format(text, share_to_json(&(struct share){.quota = *amounts}));
}

/* A node without a row has no session, so it holds nothing, whatever it was last told. */
int shares_ask(struct sql_db *db, const char *tenant_id, const char *node_id, bool has_limits)
{
    char nothing[QOS_TEXT_SIZE];

    return format_amounts(nothing, &(struct quota_amounts){0})
               ?: sql_run(db,
                          "INSERT INTO shares (tenant_id, node_id, held, asked_at_us)"
                          " VALUES ($1, $2, $3, $4)"
                          " ON CONFLICT (tenant_id, node_id) DO UPDATE SET asked_at_us = $4",
                          SQL_TEXT(tenant_id), SQL_TEXT(node_id),
                          SQL_TEXT(has_limits ? nothing : NULL), SQL_INT(unix_us()));
}

int shares_store(struct sql_db *db, const char *tenant_id, const char *node_id,
                 const struct claimant *claimant)
{
    char share[QOS_TEXT_SIZE], held[QOS_TEXT_SIZE];
    int r =
        qos_format(share, share_to_json(&claimant->share)) ?: format_amounts(held, &claimant->held);

    return r
               ?: sql_run(db, "UPDATE shares SET share = $3, held = $4" OF_NODE,
                          SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(share), SQL_TEXT(held));
}

int shares_store_held(struct sql_db *db, const char *tenant_id, const char *node_id,
                      const struct quota_amounts *held)
{
    char text[QOS_TEXT_SIZE];

    return format_amounts(text, held)
               ?: sql_run(db, "UPDATE shares SET held = $3" OF_NODE, SQL_TEXT(tenant_id),
                          SQL_TEXT(node_id), SQL_TEXT(text));
}

int shares_store_demand(struct sql_db *db, const char *tenant_id, const char *node_id,
                        const struct demand *demand, bool asks_for_more)
{
    char text[QOS_TEXT_SIZE];

    return qos_format(text, demand_to_json(demand))
               ?: sql_run(db,
                          "UPDATE shares SET demand = $3,"
                          " asked_at_us = coalesce($4, asked_at_us)" OF_NODE,
                          SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(text),
                          SQL_INT_IF(asks_for_more, unix_us()));
}

int shares_withdraw_all(struct sql_db *db, const char *tenant_id, json_t **node_ids)
{
    return catalog_get_ids(db, node_ids,
                           "UPDATE shares SET share = NULL, held = NULL, demand = NULL"
                           " WHERE tenant_id = $1 AND share IS NOT NULL RETURNING node_id",
                           SQL_TEXT(tenant_id));
}

int shares_remove(struct sql_db *db, const char *tenant_id, const char *node_id)
{
    return sql_run(db, "DELETE FROM shares" OF_NODE, SQL_TEXT(tenant_id), SQL_TEXT(node_id));
}

int shares_remove_with_session(struct sql_db *db, const struct session *session)
{
    return sql_run(db,
                   "DELETE FROM shares" OF_NODE " AND NOT EXISTS (SELECT 1 FROM sessions" OF_NODE
                   " AND id <> $3)",
                   SQL_TEXT(session->tenant_id), SQL_TEXT(session->node_id), SQL_TEXT(session->id));
}

int shares_forget_node(struct sql_db *db, const char *node_id)
{
    return sql_run(db, "DELETE FROM shares WHERE node_id = $1", SQL_TEXT(node_id));
}

int shares_add_for_sessions(struct sql_db *db, const char *node_id)
{
    return sql_run(db,
                   "INSERT INTO shares (tenant_id, node_id)"
                   " SELECT DISTINCT tenant_id, node_id FROM sessions WHERE node_id = $1",
                   SQL_TEXT(node_id));
}

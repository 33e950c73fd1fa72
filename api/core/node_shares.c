#include "api/core/node_shares.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "api/catalog/outbox.h"
#include "api/core/push.h"
#include "api/core/settings.h"
#include "api/core/space_accounting.h"
#include "common/clock.h"
#include "quota/qos_json.h"
#include "quota/shares_json.h"

enum {
    ROUNDS_MAX = 4
};

#define OF_NODE " WHERE tenant_id = $1 AND node_id = $2"
#define UNBALANCE "UPDATE tenants SET unbalanced = TRUE WHERE NOT unbalanced AND "
#define SESSIONS(condition)                                                                        \
    "(SELECT count(*) FROM sessions e WHERE e.node_id = s.node_id AND e.tenant_id = "              \
    "s.tenant_id" condition ")"

struct division {
    struct sql_db *db;
    const char *tenant_id;
    struct quota_amounts limits;
    struct qos qos;

    size_t count;
    struct claimant *claimants;
    struct stake {
        char node_id[ID_SIZE];
        bool has_share, is_unconfirmed;
        struct claimant before;
    } * stakes;
};

static void division_done(struct division *division)
{
    free(division->claimants);
    free(division->stakes);
}

/* Returns 1 if the tenant has anything to divide. */
static int load_limits(struct division *division)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_get(division->db, &row,
                    "SELECT " QUOTA_COLUMNS "," TENANT_SETTINGS "FROM tenants t WHERE id = $1",
                    SQL_TEXT(division->tenant_id));
    bool has_quota = false;

    if (r == 0)
        r = settings_resolve(row, QUOTA_KEY_COUNT, &division->qos);
    if (r < 0)
        return r;
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        division->limits.of[key] = sql_int(row, key);
        has_quota |= division->limits.of[key] != QUOTA_UNLIMITED;
    }
    return has_quota || qos_has_limit(&division->qos);
}

static struct stake read_stake(struct sql_row *row)
{
    struct stake stake = {
        .has_share = *sql_text(row, 1),
        .is_unconfirmed = sql_bool(row, 7),
        .before = {.share = share_parse(sql_text(row, 1)),
                   .held = share_parse(sql_text(row, 2)).quota,
                   .demand = demand_parse(sql_text(row, 3)),
                   .is_reachable = sql_bool(row, 4),
                   .sessions = sql_int(row, 5),
                   .rdma_sessions = sql_int(row, 6)},
    };

    sql_copy_text(row, 0, stake.node_id, ID_SIZE);
    return stake;
}

static int load_stakes(struct division *division)
{
    AUTO(sql_finish) struct sql_row *row = NULL;
    int r = sql_query(
        division->db, &row,
        "SELECT node_id, share, held, demand, reachable, " SESSIONS("") " AS sessions, " SESSIONS(
            " AND e.protocol <> 'nbd'") " AS rdma_sessions, EXISTS (SELECT 1 FROM changes c"
                                        " WHERE c.object_id = $1 AND c.node_id = s.node_id), "
                                        "count(*) OVER ()"
                                        " FROM shares s JOIN nodes n ON n.id = node_id WHERE "
                                        "tenant_id = $1"
                                        " ORDER BY asked_at_us DESC, node_id",
        SQL_TEXT(division->tenant_id));

    while (r >= 0 && (r = sql_next(row)) > 0) {
        division->stakes = division->stakes ?: calloc(sql_int(row, 8), sizeof(struct stake));
        division->claimants =
            division->claimants ?: calloc(sql_int(row, 8), sizeof(struct claimant));
        if (!division->stakes || !division->claimants)
            return -ENOMEM;
        division->stakes[division->count] = read_stake(row);
        division->claimants[division->count] = division->stakes[division->count].before;
        division->count++;
    }
    return r;
}

static int format_amounts(char text[QOS_TEXT_SIZE], const struct quota_amounts *amounts)
{
    return qos_format(text, share_to_json(&(struct share){.quota = *amounts}));
}

/* Only a confirmation shows that a node has let go of something. */
static bool holds_too_much(const struct claimant *claimant)
{
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++) {
        if (claimant->held.of[key] >
            MAX(claimant->share.quota.of[key], claimant->demand.use.quota.of[key]))
            return claimant->is_reachable;
    }
    return false;
}

static int store_stake(const struct division *division, const struct stake *stake,
                       const struct claimant *now)
{
    char share[QOS_TEXT_SIZE], held[QOS_TEXT_SIZE];
    bool is_new =
        !stake->has_share || memcmp(&now->share, &stake->before.share, sizeof(now->share)) != 0;

    if (!is_new && (stake->is_unconfirmed || !holds_too_much(now)))
        return 0;
    return qos_format(share, share_to_json(&now->share)) ?: format_amounts(held, &now->held)
               ?: sql_run(division->db, "UPDATE shares SET share = $3, held = $4" OF_NODE,
                          SQL_TEXT(division->tenant_id), SQL_TEXT(stake->node_id), SQL_TEXT(share), SQL_TEXT(held))
               ?: change_record(division->db, stake->node_id, division->tenant_id);
}

/* `sql` gives the nodes that lose their share. */
static int withdraw(const struct division *division, const char *sql)
{
    json_auto_t *nodes = NULL;
    int r = catalog_get_ids(division->db, &nodes, sql, SQL_TEXT(division->tenant_id));

    for_each_id (node_id, nodes)
        r = r ?: change_record(division->db, node_id, division->tenant_id);
    return r;
}

/* An ended session keeps its grant until its client has gone. */
static int drop_if_idle(const struct division *division, const struct stake *stake)
{
    const struct claimant *claimant = &stake->before;

    if (claimant->sessions ||
        (claimant->is_reachable && claimant->demand.use.quota.of[QUOTA_SESSIONS]))
        return 0;
    return sql_run(division->db, "DELETE FROM shares" OF_NODE, SQL_TEXT(division->tenant_id), SQL_TEXT(stake->node_id))
               ?: change_record(division->db, stake->node_id, division->tenant_id) ?: 1;
}

static int drop_idle(struct division *division)
{
    size_t kept = 0;

    for (size_t i = 0; i < division->count; i++) {
        int r = drop_if_idle(division, &division->stakes[i]);

        if (r < 0)
            return r;
        division->stakes[kept] = division->stakes[i];
        division->claimants[kept] = division->claimants[i];
        kept += !r;
    }
    division->count = kept;
    return 0;
}

static int divide(struct sql_db *db, const char *tenant_id)
{
    AUTO(division_done) struct division division = {db, .tenant_id = tenant_id};
    int r = sql_run(db, "UPDATE tenants SET unbalanced = FALSE WHERE id = $1 AND unbalanced",
                    SQL_TEXT(tenant_id))
                ?: load_limits(&division);

    if (r <= 0)
        return r
                   ?: withdraw(&division,
                               "UPDATE shares SET share = NULL, held = NULL, demand = NULL"
                               " WHERE tenant_id = $1 AND share IS NOT NULL RETURNING node_id");
    r = load_stakes(&division) ?: drop_idle(&division);
    if (r == 0)
        shares_divide(&division.limits, &division.qos, division.claimants, division.count);
    for (size_t i = 0; r == 0 && i < division.count; i++)
        r = store_stake(&division, &division.stakes[i], &division.claimants[i]);
    return r; // NOLINT(clang-analyzer-unix.Malloc): it does not know AUTO
}

/* A node without a row has no session, so it holds nothing, whatever it was last told. */
int shares_enter(struct sql_db *db, const char *tenant_id, const char *node_id)
{
    char nothing[QOS_TEXT_SIZE];
    int has_limits = load_limits(&(struct division){db, .tenant_id = tenant_id});
    int r = MIN(has_limits, 0) ?: format_amounts(nothing, &(struct quota_amounts){0});

    if (r == 0)
        r = sql_run(
            db,
            "INSERT INTO shares (tenant_id, node_id, held, asked_at_us) VALUES ($1, $2, $3, $4)"
            " ON CONFLICT (tenant_id, node_id) DO UPDATE SET asked_at_us = $4",
            SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(has_limits ? nothing : NULL),
            SQL_INT(unix_us()));
    return r < 0 || !has_limits ? r : divide(db, tenant_id);
}

int shares_leave(struct sql_db *db, const char *session_id)
{
    static const char *const steps[] = {
        ("DELETE FROM shares WHERE (tenant_id, node_id) IN (SELECT tenant_id, node_id FROM "
         "sessions WHERE id = $1)"
         " AND share IS NULL AND NOT EXISTS (SELECT 1 FROM sessions e WHERE e.id <> $1"
         " AND e.node_id = shares.node_id AND e.tenant_id = shares.tenant_id)"),
        (UNBALANCE "id = (SELECT tenant_id FROM sessions JOIN shares USING (tenant_id, node_id)"
                   " WHERE sessions.id = $1 AND share IS NOT NULL)"),
        NULL,
    };

    return sql_run_each(db, steps, SQL_TEXT(session_id));
}

int shares_reconsider(struct sql_db *db, const char *id)
{
    return catalog_apply(db, divide,
                         "SELECT id FROM tenants t WHERE (id = $1 OR policy_id = $1)"
                         " AND EXISTS (SELECT 1 FROM shares WHERE tenant_id = t.id)",
                         SQL_TEXT(id));
}

int shares_reconsider_node(struct sql_db *db, const char *node_id)
{
    return sql_run(db, UNBALANCE "id IN (SELECT tenant_id FROM shares WHERE node_id = $1)",
                   SQL_TEXT(node_id));
}

int shares_start_afresh(struct sql_db *db, const char *node_id)
{
    return shares_reconsider_node(db, node_id)
               ?: sql_run_each(db, LIST("DELETE FROM shares WHERE node_id = $1",
                                        "INSERT INTO shares (tenant_id, node_id)"
                                        " SELECT DISTINCT tenant_id, node_id FROM sessions WHERE node_id = $1"),
                               SQL_TEXT(node_id))
               ?: shares_reconsider_node(db, node_id);
}

int shares_note_demand(struct sql_db *db, const char *tenant_id, const char *node_id,
                       const json_t *reported)
{
    const struct demand demand = demand_from_json(reported);
    AUTO(sql_finish) struct sql_row *row = NULL;
    char text[QOS_TEXT_SIZE];
    int r = sql_get(db, &row, "SELECT demand FROM shares" OF_NODE " AND share IS NOT NULL",
                    SQL_TEXT(tenant_id), SQL_TEXT(node_id));

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    const struct demand known = demand_parse(sql_text(row, 0));
    sql_finish(&row);
    if (!demand_differs(&demand, &known))
        return 0;
    return qos_format(text, demand_to_json(&demand))
               ?: sql_run_each(db,
                               LIST("UPDATE shares SET demand = $3, asked_at_us = coalesce($4, "
                                    "asked_at_us)" OF_NODE,
                                    UNBALANCE "id = $1"),
                               SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(text),
                               SQL_INT_IF(demand.refusals > known.refusals, unix_us()));
}

/* From now on the node grants only within its share, but what it has granted stays. */
int shares_confirm(struct sql_db *db, const char *tenant_id, const char *node_id,
                   const json_t *demand)
{
    const struct quota_amounts granted = demand_from_json(demand).use.quota;
    AUTO(sql_finish) struct sql_row *row = NULL;
    char text[QOS_TEXT_SIZE];
    int r = demand ? sql_get(db, &row, "SELECT share FROM shares" OF_NODE, SQL_TEXT(tenant_id),
                             SQL_TEXT(node_id))
                   : -ENOENT;

    if (r < 0)
        return r == -ENOENT ? 0 : r;
    struct quota_amounts held = share_parse(sql_text(row, 0)).quota;
    sql_finish(&row);
    for (enum quota_key key = QUOTA_FIRST_OF_NODE; key < QUOTA_KEY_COUNT; key++)
        held.of[key] = MAX(held.of[key], granted.of[key]);
    return format_amounts(text, &held)
               ?: sql_run_each(db, LIST("UPDATE shares SET held = $3" OF_NODE, UNBALANCE "id = $1"),
                               SQL_TEXT(tenant_id), SQL_TEXT(node_id), SQL_TEXT(text))
               ?: shares_note_demand(db, tenant_id, node_id, demand);
}

static int divide_if_unbalanced(struct sql_db *db, const char *tenant_id)
{
    return catalog_apply(db, divide, "SELECT id FROM tenants WHERE id = $1 AND unbalanced",
                         SQL_TEXT(tenant_id));
}

void shares_settle(struct node_visit *visit, const char *tenant_id)
{
    struct catalog *catalog = visit->link->catalog;
    int told = 1;

    for (int round = 0; told > 0 && round < ROUNDS_MAX; round++)
        told = catalog_transact(catalog, divide_if_unbalanced(catalog->db, tenant_id))
                   ?: push_to_holders(visit, tenant_id);
    *visit->problem = (struct problem){0};
}

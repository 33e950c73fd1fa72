#include "quota/placement.h"

/* A gate is the time at which the member's limits let its next IO pass. It is read once, and kept
 * until the member has been served. So a tenant's shares in several pools take turns at the
 * tenant's limits, and one share cannot keep the others waiting. */
static int64_t gate_ns(struct qos_member *member, const struct limiter *limiter, unsigned scope)
{
    if (member->gates_ns[scope] == GATE_UNKNOWN)
        member->gates_ns[scope] = limiter_opens_at(limiter, scope);
    return member->gates_ns[scope];
}

/* Finds which of the lanes with waiting IO the limits leave open. Returns when the first of the
 * closed lanes opens. */
static int64_t open_lanes(struct qos_member *member, const struct limiter *limiter, unsigned wanted,
                          int64_t now_ns)
{
    int64_t wake_ns = QOS_NEVER;

    member->open_lanes = 0;
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        if (!(wanted & 1U << lane))
            continue;
        int64_t own_ns = gate_ns(member, limiter, lane);
        int64_t shared_ns = gate_ns(member, limiter, QOS_ALL_LANES);
        if (own_ns <= now_ns && shared_ns <= now_ns)
            member->open_lanes |= 1U << lane;
        else
            wake_ns = MIN(wake_ns, MAX(own_ns, shared_ns));
    }
    /* Written only when it changes, since every worker reads it for every IO. */
    if (RELAXED_LOAD(&member->is_held) != (wake_ns != QOS_NEVER))
        RELAXED_STORE(&member->is_held, wake_ns != QOS_NEVER);
    return wake_ns;
}

static int64_t due_of(const struct qos_member *member)
{
    return has_reservation(member) ? member->due_ns : QOS_NEVER;
}

/* rank() and park() leave alone the tournaments that the member is not in, since each would cost a
 * cache miss. */
static void rank(struct qos_group *group, struct qos_member *member, unsigned lane, bool is_open,
                 int64_t due_ns)
{
    struct qos_ranking *ranking = &group->rankings[lane];
    unsigned bit = 1U << lane;

    if (!is_open && !(member->ranked_lanes & bit))
        return;
    member->ranked_lanes = is_open ? member->ranked_lanes | bit : member->ranked_lanes & ~bit;
    tournament_set(&ranking->by_turn, member->slot, is_open ? member->turns[lane] : QOS_NEVER);
    tournament_set(&ranking->by_due, member->slot, is_open ? due_ns : QOS_NEVER);
}

static void park(struct qos_group *group, struct qos_member *member, int64_t wake_ns)
{
    if (member->is_parked || wake_ns != QOS_NEVER)
        tournament_set(&group->parked, member->slot, wake_ns);
    member->is_parked = wake_ns != QOS_NEVER;
}

void place_volume(struct qos_volume *volume, int64_t now_ns)
{
    struct qos_member *member = &volume->member;
    struct qos_group *group = &volume->share->volumes;
    unsigned wanted = 0;

    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        wanted |= (unsigned)!list_is_empty(&volume->queues[lane]) << lane;
    park(group, member, open_lanes(member, &volume->limiter, wanted, now_ns));
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        rank(group, member, lane, member->open_lanes & 1U << lane, due_of(member));
}

/* A tenant is due when its own reservation is due, or the reservation of one of its volumes that
 * can run. */
void place_share(struct qos_share *share, int64_t now_ns)
{
    struct qos_member *member = &share->member;
    struct qos_group *group = &share->pool->shares, *volumes = &share->volumes;
    int64_t due_ns = due_of(member);
    unsigned wanted = 0;

    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        wanted |= (unsigned)(tournament_winner(&volumes->rankings[lane].by_turn).key != QOS_NEVER)
                  << lane;
    int64_t wake_ns = open_lanes(member, &share->tenant->limiter, wanted, now_ns);
    share->closed_lanes = wanted & ~member->open_lanes;
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        if (member->open_lanes & 1U << lane)
            due_ns = MIN(due_ns, tournament_winner(&volumes->rankings[lane].by_due).key);
    }
    park(group, member, MIN(wake_ns, tournament_winner(&volumes->parked).key));
    rank(group, member, 0, member->open_lanes, due_ns);
}

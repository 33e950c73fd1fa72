/* Adding, configuring and removing the scheduler's members. */
#include <assert.h>
#include <errno.h>
#include <string.h>

#include "quota/placement.h"

enum {
    GROUP_TOURNAMENTS = 2 + 2 * QOS_LANE_COUNT
};

static struct tournament *tournament_at(struct qos_group *group, unsigned index)
{
    if (index == 2 * QOS_LANE_COUNT)
        return &group->parked;
    if (index > 2 * QOS_LANE_COUNT)
        return &group->by_window_turn;
    return index % 2 ? &group->rankings[index / 2].by_due : &group->rankings[index / 2].by_turn;
}

static void group_free_if_empty(struct qos_group *group)
{
    if (group->count)
        return;
    for (unsigned i = 0; i < GROUP_TOURNAMENTS; i++)
        tournament_done(tournament_at(group, i));
    free(group->members);
    group->members = NULL;
}

static int group_add(struct qos_group *group, struct qos_member *member)
{
    struct qos_member **members = reallocarray(group->members, group->count + 1, sizeof(member));
    int r = members ? 0 : -ENOMEM;

    group->members = members ?: group->members;
    for (unsigned i = 0; r == 0 && i < GROUP_TOURNAMENTS; i++)
        r = tournament_reserve(tournament_at(group, i), group->count + 1);
    if (r < 0) {
        group_free_if_empty(group);
        return r;
    }
    member->slot = group->count++;
    members[member->slot] = member;
    return 0;
}

/* The group's last member moves into the freed slot. It is returned, and has to be placed again. */
static struct qos_member *group_remove(struct qos_group *group, struct qos_member *member)
{
    struct qos_member *last = group->members[--group->count];

    assert(!member->waiting);
    for (unsigned i = 0; i < GROUP_TOURNAMENTS; i++)
        tournament_set(tournament_at(group, i), last->slot, QOS_NEVER);
    last->slot = member->slot;
    group->members[last->slot] = last;
    group_free_if_empty(group);
    return last == member ? NULL : last;
}

/* A reservation in only one unit, such as IOPS, implies the same part of the pool in the other
 * unit. So IO of any size stays within the part that was granted. */
static void derive_paces(struct qos_member *member, const struct qos_pool *pool, int64_t now_ns)
{
    int64_t part = qos_reserved_part(member->reservation, &pool->capacity);

    for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++) {
        uint64_t implied =
            howmany((unsigned __int128)qos_lowest_capacity(&pool->capacity, unit) * MAX(part, 0),
                    QOS_WHOLE_POOL);
        member->reserved_paces[unit] = part > 0 ? pace_of(member->reservation[unit] ?: implied) : 0;
    }
    member->due_ns = MIN(member->due_ns, now_ns);
}

/* Nothing that was charged under the old settings holds the member back under the new settings. */
static void restart_turns(struct qos_member *member, const struct qos_group *group)
{
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        member->turns[lane] = MIN(member->turns[lane], group->rankings[lane].turn);
}

static void configure_member(struct qos_member *member, const struct qos *qos,
                             const struct qos_group *group, const struct qos_pool *pool,
                             int64_t now_ns)
{
    member->weight = qos->weight ?: 1;
    for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++)
        member->reservation[unit] = qos_reservation(qos, unit);
    derive_paces(member, pool, now_ns);
    for (unsigned scope = 0; scope < QOS_SCOPE_COUNT; scope++)
        member->gates_ns[scope] = GATE_UNKNOWN;
    restart_turns(member, group);
}

void qos_pool_init(struct qos_pool *pool)
{
    *pool = (struct qos_pool){0};
    window_pool_init(&pool->window);
}

void qos_tenant_init(struct qos_tenant *tenant)
{
    *tenant = (struct qos_tenant){0};
    list_init(&tenant->shares);
}

static struct qos_share *get_share(struct qos_pool *pool, struct qos_tenant *tenant)
{
    list_for_each (struct qos_share, share, &tenant->shares, link) {
        if (share->pool == pool)
            return share;
    }
    struct qos_share *share = calloc(1, sizeof(*share));
    if (!share || group_add(&pool->shares, &share->member) < 0) {
        free(share);
        return NULL;
    }
    share->pool = pool;
    share->tenant = tenant;
    window_share_init(&share->window);
    configure_member(&share->member, &tenant->settings, &pool->shares, pool, 0);
    list_append(&tenant->shares, &share->link);
    return share;
}

static void put_share(struct qos_share *share, int64_t now_ns)
{
    if (share->volumes.count)
        return;
    struct qos_member *moved = group_remove(&share->pool->shares, &share->member);
    if (moved)
        place_share(CONTAINER_OF(moved, struct qos_share, member), now_ns);
    list_remove(&share->link);
    list_remove(&share->window.link);
    free(share);
}

int qos_volume_add(struct qos_volume *volume, struct qos_pool *pool, struct qos_tenant *tenant,
                   int64_t now_ns)
{
    struct qos_share *share = get_share(pool, tenant);

    if (!share)
        return -ENOMEM;
    *volume = (struct qos_volume){.share = share};
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++)
        list_init(&volume->queues[lane]);
    list_init(&volume->window.queue);
    configure_member(&volume->member, &(struct qos){0}, &share->volumes, pool, now_ns);
    int r = group_add(&share->volumes, &volume->member);
    if (r < 0)
        put_share(share, now_ns);
    return r;
}

void qos_volume_remove(struct qos_volume *volume, int64_t now_ns)
{
    struct qos_member *moved = group_remove(&volume->share->volumes, &volume->member);

    assert(list_is_empty(&volume->window.queue));
    volume->share->window.weighted_volumes -= volume->member.weight > 1;
    if (moved) {
        place_volume(CONTAINER_OF(moved, struct qos_volume, member), now_ns);
        place_at_window(CONTAINER_OF(moved, struct qos_volume, member));
    }
    put_share(volume->share, now_ns);
}

/* What a share's volumes are charged depends on the tenant's limits and the pool's capacity. */
static void refresh_share(struct qos_share *share, int64_t now_ns)
{
    struct qos_group *volumes = &share->volumes;

    configure_member(&share->member, &share->tenant->settings, &share->pool->shares, share->pool,
                     now_ns);
    volumes->reserved_run_ns = 0;
    for (size_t slot = 0; slot < volumes->count; slot++) {
        struct qos_volume *volume = volume_at(share, slot);
        derive_paces(&volume->member, share->pool, now_ns);
        restart_turns(&volume->member, volumes);
        place_volume(volume, now_ns);
    }
    place_share(share, now_ns);
}

void qos_pool_configure(struct qos_pool *pool, const struct qos_capacity *capacity, int64_t now_ns)
{
    pool->capacity = *capacity;
    for (enum qos_lane lane = 0; lane < QOS_LANE_COUNT; lane++) {
        for (enum qos_unit unit = 0; unit < QOS_UNIT_COUNT; unit++)
            RELAXED_STORE(&pool->paces[lane][unit],
                          MAX(pace_of(capacity->rates[lane][unit]),
                              pace_of(capacity->rates[QOS_ALL_LANES][unit])));
    }
    RELAXED_STORE(&pool->has_capacity, qos_lowest_capacity(capacity, QOS_OPERATIONS) > 0);
    RELAXED_STORE(&pool->time.depth_ns, LIMITER_SLACK_NS);
    RELAXED_STORE(&pool->time.empty_at_ns, now_ns - LIMITER_SLACK_NS);
    pool->shares.reserved_run_ns = 0;
    window_review_soon(&pool->window, now_ns);
    for (size_t slot = 0; slot < pool->shares.count; slot++)
        refresh_share(share_at(pool, slot), now_ns);
}

/* Settings that have not changed are left alone, so that repeating them gains nothing. */
void qos_tenant_configure(struct qos_tenant *tenant, const struct qos *qos, int64_t now_ns)
{
    if (memcmp(&tenant->settings, qos, sizeof(*qos)) == 0)
        return;
    tenant->settings = *qos;
    limiter_configure(&tenant->limiter, qos, now_ns);
    list_for_each (struct qos_share, share, &tenant->shares, link)
        refresh_share(share, now_ns);
}

void qos_volume_configure(struct qos_volume *volume, const struct qos *qos, int64_t now_ns)
{
    struct qos_share *share = volume->share;

    limiter_configure(&volume->limiter, qos, now_ns);
    share->window.weighted_volumes += (qos->weight > 1) - (volume->member.weight > 1);
    window_review_soon(&share->pool->window, now_ns);
    configure_member(&volume->member, qos, &share->volumes, share->pool, now_ns);
    place_volume(volume, now_ns);
    place_share(share, now_ns);
}

#include <sys/param.h>

#include "quota/shares.h"
#include "tests/unit/unit.h"

enum {
    NODES = 4,
    PERCENT = SHARE_WHOLE / 100,
};

static const struct qos no_qos, limited = {.meters[QOS_ALL_LANES][QOS_OPERATIONS].limit = 1000};
static struct claimant nodes[NODES];

static void start(void)
{
    for (int i = 0; i < NODES; i++)
        nodes[i] = (struct claimant){.is_reachable = true, .share = share_whole()};
}

static uint64_t *part_of(struct share *share)
{
    return &share->parts[QOS_ALL_LANES][QOS_OPERATIONS];
}

/* All in percent. */
static void expect_parts(const unsigned used[NODES], const unsigned expected[NODES])
{
    const struct quota_amounts limits = quota_unlimited();

    for (int i = 0; i < NODES; i++)
        *part_of(&nodes[i].demand.use) = (uint64_t)used[i] * PERCENT;
    shares_divide(&limits, &limited, nodes, NODES);
    for (int i = 0; i < NODES; i++)
        assert_int_equal((*part_of(&nodes[i].share) + PERCENT / 2) / PERCENT, expected[i]);
}

TEST(a_limit_goes_to_those_that_are_held_back)
{
    start();
    expect_parts((unsigned[]){0, 0, 0, 0}, (unsigned[]){25, 25, 25, 25});
    expect_parts((unsigned[]){100, 0, 0, 0}, (unsigned[]){97, 1, 1, 1});
    expect_parts((unsigned[]){100, 10, 100, 0}, (unsigned[]){44, 11, 44, 1});
    expect_parts((unsigned[]){100, 40, 100, 100}, (unsigned[]){25, 25, 25, 25});
}

TEST(a_node_out_of_reach_keeps_its_part_but_starves_nobody)
{
    start();
    expect_parts((unsigned[]){100, 100, 0, 0}, (unsigned[]){49, 49, 1, 1});
    nodes[0].is_reachable = false;
    expect_parts((unsigned[]){0, 0, 0, 100}, (unsigned[]){49, 1, 1, 50});
    *part_of(&nodes[0].share) = SHARE_WHOLE;
    expect_parts((unsigned[]){0, 0, 0, 100}, (unsigned[]){100, 0, 0, 10});
}

TEST(no_share_lifts_a_limit)
{
    struct qos qos = limited;

    share_apply(&(struct share){0}, &qos);
    assert_int_equal(qos.meters[QOS_ALL_LANES][QOS_OPERATIONS].limit, 1);
    assert_int_equal(qos.meters[QOS_READ][QOS_BYTES].limit, 0);
}

static unsigned roll(unsigned sides)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % sides;
}

enum {
    QUOTA = 40,
    EACH = 9,
};

/* What a node really has, as against what the catalog believes. */
struct truth {
    uint64_t share, sessions;
};

static void report(const struct truth *truth, struct claimant *node)
{
    node->demand.use.quota.of[QUOTA_SESSIONS] = truth->sessions;
    node->demand.use.quota.of[QUOTA_QUEUE_PAIRS] = truth->sessions * EACH;
}

/* Returns whether a client got in. Messages, their answers and reports all come late, or never. */
static bool take_step(struct truth *truth, struct claimant *node)
{
    bool fits = (truth->sessions + 1) * EACH <= truth->share;
    unsigned event = roll(6);

    if (event == 0) {
        truth->sessions += fits;
        node->demand.needed.of[QUOTA_QUEUE_PAIRS] = fits ? 0 : EACH;
    }
    if (event == 1 && truth->sessions && !roll(4))
        truth->sessions--;
    if (event == 2 || event == 3)
        truth->share = node->share.quota.of[QUOTA_QUEUE_PAIRS];
    if (event == 3)
        node->held.of[QUOTA_QUEUE_PAIRS] = MAX(truth->share, truth->sessions * EACH);
    if (event == 3 || event == 4)
        report(truth, node);
    if (event == 5)
        node->is_reachable = roll(8);
    return event == 0 && fits;
}

TEST(the_nodes_together_never_grant_more_than_the_quota)
{
    struct quota_amounts limits = quota_unlimited();
    struct truth truths[NODES] = {0};
    unsigned admitted = 0, times_full = 0;

    start();
    limits.of[QUOTA_QUEUE_PAIRS] = QUOTA;
    for (int i = 0; i < NODES; i++) {
        nodes[i].sessions = nodes[i].queued_sessions = 3;
        nodes[i].share.quota.of[QUOTA_QUEUE_PAIRS] = 0;
    }
    for (int step = 0; step < 200000; step++) {
        unsigned which = roll(NODES);
        uint64_t granted = 0;

        shares_divide(&limits, &no_qos, nodes, NODES);
        admitted += take_step(&truths[which], &nodes[which]);
        for (int i = 0; i < NODES; i++)
            granted += truths[i].sessions * EACH;
        assert_true(granted <= QUOTA);
        times_full += granted + EACH > QUOTA;
    }
    assert_true(admitted > 1000 && times_full > 1000);
}

TEST(a_node_whose_sessions_use_tcp_gets_no_memory_regions)
{
    struct quota_amounts limits = quota_unlimited();

    limits.of[QUOTA_QUEUE_PAIRS] = limits.of[QUOTA_MEMORY_REGIONS] = 100;
    start();
    nodes[0].sessions = nodes[0].queued_sessions = 1;
    nodes[1].sessions = nodes[1].queued_sessions = nodes[1].rdma_sessions = 1;
    shares_divide(&limits, &no_qos, nodes, 2);
    assert_int_equal(nodes[0].share.quota.of[QUOTA_QUEUE_PAIRS], 50);
    assert_int_equal(nodes[1].share.quota.of[QUOTA_QUEUE_PAIRS], 50);
    assert_int_equal(nodes[0].share.quota.of[QUOTA_MEMORY_REGIONS], 0);
    assert_int_equal(nodes[1].share.quota.of[QUOTA_MEMORY_REGIONS], 100);

    /* Out of reach, it may still have granted its queues. */
    nodes[0].is_reachable = false;
    shares_divide(&limits, &no_qos, nodes, 2);
    assert_int_equal(nodes[1].share.quota.of[QUOTA_QUEUE_PAIRS], 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_goes_to_those_that_are_held_back),
        cmocka_unit_test(a_node_out_of_reach_keeps_its_part_but_starves_nobody),
        cmocka_unit_test(no_share_lifts_a_limit),
        cmocka_unit_test(the_nodes_together_never_grant_more_than_the_quota),
        cmocka_unit_test(a_node_whose_sessions_use_tcp_gets_no_memory_regions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

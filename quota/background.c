#include "quota/background.h"

#include "quota/placement.h"

#define IN_USE_NS (100 * (int64_t)NS_PER_MS)
/* Bounds both what one step is charged, and the debt up to which steps are charged at all. */
#define LONGEST_CHARGE_NS (2 * (int64_t)NS_PER_SECOND)

enum {
    TIME_PER_WORK = 4
};

int64_t qos_rest_after(struct qos_pool *pool, const struct qos_request *step, int64_t began_ns,
                       int64_t now_ns)
{
    int64_t cost_ns = MIN(pool_cost_ns(pool, step), LONGEST_CHARGE_NS / TIME_PER_WORK);
    bool is_in_use = now_ns - RELAXED_LOAD(&pool->window.used_ns) < IN_USE_NS + now_ns - began_ns;
    int64_t charge_ns = is_in_use ? TIME_PER_WORK * MAX(cost_ns, now_ns - began_ns) : cost_ns;

    RELAXED_STORE(&pool->window.background_ns, now_ns);
    if (bucket_is_open(&pool->background, now_ns + LONGEST_CHARGE_NS)) {
        bucket_charge_ns(&pool->background, MIN(charge_ns, LONGEST_CHARGE_NS), began_ns);
        if (cost_ns)
            bucket_charge_ns(&pool->time, cost_ns, now_ns);
    }
    return MAX(RELAXED_LOAD(&pool->background.empty_at_ns) - now_ns, 0);
}

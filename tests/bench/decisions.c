/* Prints the nanoseconds of one scheduling decision, with queueing its successor, among TENANTS ×
 * VOLUMES active volumes. All have weights and limits, and every second volume has a
 * reservation. */
#include <stdio.h>

#include "common/units.h"
#include "quota/scheduler.h"

enum {
    DEPTH = 2,
    DECISIONS = 2 * 1000 * 1000,
    POOL_IOPS = 1000 * 1000,
};

struct volume {
    struct request {
        struct qos_request real;
        struct qos_volume *volume;
    } requests[DEPTH];
    struct qos_volume real;
};

static struct qos_pool pool;
static int64_t now_ns = NS_PER_SECOND;

static struct qos settings_for(uint64_t index, uint64_t count)
{
    return (struct qos){.weight = 1 + index % 7,
                        .meters[QOS_ALL_LANES][QOS_OPERATIONS] = {
                            .limit = MIN(4 * POOL_IOPS / count, POOL_IOPS),
                            .reservation = index % 2 * POOL_IOPS / 4 / count,
                        }};
}

static void add_volume(struct volume *volume, struct qos_tenant *tenant, struct qos qos)
{
    if (qos_volume_add(&volume->real, &pool, tenant, now_ns) < 0)
        abort();
    qos_volume_configure(&volume->real, &qos, now_ns);
    for (unsigned i = 0; i < DEPTH; i++) {
        volume->requests[i] = (struct request){{.lane = QOS_READ, .bytes = 4096}, &volume->real};
        qos_enqueue(&volume->real, &volume->requests[i].real, now_ns);
    }
}

static double time_decisions(void)
{
    uint64_t began_ns = monotonic_ns();

    for (unsigned made = 0; made < DECISIONS;) {
        struct qos_request *next = qos_next(&pool, now_ns, &now_ns);
        if (!next)
            continue;
        qos_enqueue(CONTAINER_OF(next, struct request, real)->volume, next, now_ns);
        made++;
    }
    return (double)(monotonic_ns() - began_ns) / DECISIONS;
}

int main(int argc, char **argv)
{
    static struct qos_tenant *tenants;
    static struct volume *volumes;
    uint64_t tenant_count, each;

    if (argc != 3 || parse_count(argv[1], 1, 10000, &tenant_count) < 0 ||
        parse_count(argv[2], 1, 10000, &each) < 0)
        return fputs("Usage: qos-decisions TENANTS VOLUMES\n", stderr), 2;
    tenants = calloc(tenant_count, sizeof(*tenants));
    volumes = calloc(tenant_count * each, sizeof(*volumes));
    if (!tenants || !volumes)
        abort();
    qos_pool_init(&pool);
    qos_pool_configure(
        &pool, &(struct qos_capacity){.rates[QOS_ALL_LANES][QOS_OPERATIONS] = POOL_IOPS}, now_ns);
    for (uint64_t t = 0; t < tenant_count; t++) {
        const struct qos qos = settings_for(t, tenant_count);
        qos_tenant_init(&tenants[t]);
        qos_tenant_configure(&tenants[t], &qos, now_ns);
        for (uint64_t v = t * each; v < (t + 1) * each; v++)
            add_volume(&volumes[v], &tenants[t], settings_for(v, tenant_count * each));
    }
    time_decisions();
    printf("%.1f\n", time_decisions());
    return 0;
}

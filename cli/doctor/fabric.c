/* Checks the traffic class and the ack timeout against the ports that are up. */
#include "cli/doctor/checks.h"
#include "common/text.h"
#include "common/units.h"
#include "host/drivers/rnbd_sysfs.h"

enum {
    ECN_CONGESTED = 3, /* both ECN bits */
    /* The kernel's clients ask for 7 retries, and the node's queue pairs take that number. */
    TRY_COUNT = 8,
    /* With less, all tries are over in under 0.1 s. */
    ACK_TIMEOUT_LEAST = 12,
    /* With more, they outlast the 30 s of RNBD's heartbeats and of an NVMe command. */
    ACK_TIMEOUT_MOST = 19,
    ACK_TIMEOUT_LIMIT = 31,
};

/* A value that is not valid counts as unset. The check of the config file reports it. */
static struct traffic_class class_of(const char *text)
{
    struct traffic_class class = {0};
    struct error ignored;

    traffic_class_parse(text, &class, &ignored);
    return class;
}

static const char *value_in(const json_t *config, const char *key)
{
    return json_string_value(json_array_get(json_object_get(config, key), 0));
}

static void report_class(struct examination *exam, const struct port *port, const char *verb,
                         struct traffic_class class, const char *config)
{
    char fix[FIX_SIZE];

    snprintf(fix, sizeof(fix), "set traffic_class = %u in %s", class.tos - 1u, config);
    if ((class.tos & ECN_CONGESTED) == ECN_CONGESTED)
        report(exam, VERDICT_WARNING, "class", fix,
               "%s %s class %u, whose ECN bits mark every packet as congested", port->name, verb,
               class.tos);
    else
        report(exam, VERDICT_OK, "class", NULL, "%s %s class %u, which is DSCP %u", port->name,
               verb, class.tos, class.tos >> 2);
}

static void check_class_of_node(struct examination *exam, const struct port *port,
                                struct traffic_class class)
{
    if (port->rdma.fabric == RDMA_FABRIC_INFINIBAND) {
        if (class.is_set)
            report(exam, VERDICT_OK, "class", NULL,
                   "%s is InfiniBand, where the subnet manager and not traffic_class decides",
                   port->name);
        return;
    }
    if (class.is_set)
        report_class(exam, port, "sends in", class, "blockd.conf");
    else if (port->rdma.fabric == RDMA_FABRIC_ROCE)
        report(exam, VERDICT_OK, "class", NULL, "%s answers each host in that host's class",
               port->name);
    check_pfc(exam, port, class, "blockd.conf");
}

/* The first of a host's config files that sets a class, or else agent.conf. */
struct wanted_class {
    struct traffic_class class;
    const char *config;
};

/* Only RNBD takes the port's class. The agent sets that at once, and other programs with a map. */
static void report_other_class(struct examination *exam, const struct port *port,
                               struct traffic_class present, struct wanted_class wanted)
{
    bool is_agents = text_equals(wanted.config, "agent.conf");
    char fix[FIX_SIZE];

    if (!is_agents && !rnbd_has_sessions()) {
        report_class(exam, port, "will connect Berth's volumes in", wanted.class, wanted.config);
        return;
    }
    snprintf(fix, sizeof(fix), "%s, and give the same class to whatever else sets default_roce_tos",
             is_agents ? "run `systemctl restart berth-agent`"
                       : "map a volume over RNBD, which sets it");
    report(exam, VERDICT_WARNING, "class", fix,
           "%s connects in class %u, but %s has traffic_class = %u", port->name, present.tos,
           wanted.config, wanted.class.tos);
}

static void check_roce_class_of_host(struct examination *exam, const struct port *port,
                                     struct wanted_class wanted)
{
    struct traffic_class present;
    struct error error;

    if (traffic_class_read_default(&port->rdma, &present, &error) < 0) {
        if (wanted.class.is_set)
            report(exam, VERDICT_WARNING, "class",
                   "run doctor as root, with rdma_cm loaded and configfs on /sys/kernel/config",
                   "cannot tell whether %s has class %u: %s", port->name, wanted.class.tos,
                   error.text);
        check_pfc(exam, port, wanted.class, wanted.config);
        return;
    }
    if (wanted.class.is_set && present.tos != wanted.class.tos)
        report_other_class(exam, port, present, wanted);
    else
        report_class(exam, port, "connects in", present, wanted.config);
    check_pfc(exam, port, wanted.class.is_set ? wanted.class : present, wanted.config);
}

static void check_class_of_host(struct examination *exam, const struct port *port,
                                struct wanted_class wanted)
{
    if (port->rdma.fabric == RDMA_FABRIC_ROCE) {
        check_roce_class_of_host(exam, port, wanted);
    } else if (wanted.class.is_set) {
        report(exam, VERDICT_OK, "class", NULL,
               "%s is not RoCE, so only NVMe and not RNBD asks for class %u there", port->name,
               wanted.class.tos);
    }
}

static double seconds_of(uint64_t ack_timeout)
{
    return 4.096e-6 * (double)(UINT64_C(1) << ack_timeout);
}

/* Linux's irdma never passes the timeout on to Intel's cards. */
static bool follows_ack_timeout(const struct port *port)
{
    return port->rdma.fabric == RDMA_FABRIC_INFINIBAND ||
           (port->rdma.fabric == RDMA_FABRIC_ROCE && port->vendor != VENDOR_INTEL);
}

static void check_ack_timeout(struct examination *exam, const struct ports *ports, const char *text)
{
    static const char fix[] = "set ack_timeout in blockd.conf from 12 to 19, or remove it";
    uint64_t exponent;

    if (!text || parse_count(text, 1, ACK_TIMEOUT_LIMIT, &exponent) < 0)
        return;
    double seconds = seconds_of(exponent);
    if (exponent < ACK_TIMEOUT_LEAST)
        report(exam, VERDICT_WARNING, "ack", fix,
               "with ack_timeout = %s, a hold-up of %.3g ms in the fabric ends a path", text,
               TRY_COUNT * seconds * 1000);
    else if (exponent > ACK_TIMEOUT_MOST)
        report(exam, VERDICT_WARNING, "ack", fix,
               "with ack_timeout = %s, the node retries for %.0f s, but hosts give up after 30 s",
               text, TRY_COUNT * seconds);
    else
        report(exam, VERDICT_OK, "ack", NULL,
               "the node repeats a packet after %.0f ms, and gives up after %.2g s", seconds * 1000,
               TRY_COUNT * seconds);
    for_each_port (port, *ports) {
        if (port->is_up && !follows_ack_timeout(port))
            report(exam, VERDICT_OK, "ack", NULL, "%s has its own timers, and ignores ack_timeout",
                   port->name);
    }
}

void check_fabric_of_node(struct examination *exam, const json_t *config)
{
    AUTO(ports_done) struct ports ports = ports_read();

    for_each_port (port, ports) {
        if (port->is_up)
            check_class_of_node(exam, port, class_of(value_in(config, "traffic_class")));
    }
    check_ack_timeout(exam, &ports, value_in(config, "ack_timeout"));
    check_rdma_core(exam, &ports);
}

static struct wanted_class compare_classes(struct examination *exam, json_t *configs)
{
    struct wanted_class wanted = {.config = "agent.conf"};
    const char *name;
    json_t *config;

    json_object_foreach (configs, name, config) {
        struct traffic_class class = class_of(value_in(config, "traffic_class"));
        if (class.is_set && !wanted.class.is_set)
            wanted = (struct wanted_class){class, name};
        else if (class.is_set && class.tos != wanted.class.tos)
            report(exam, VERDICT_WARNING, "class", "give both files the same traffic_class",
                   "%s has class %u and %s has %u, so each map undoes the other's", wanted.config,
                   wanted.class.tos, name, class.tos);
    }
    return wanted;
}

void check_fabric_of_host(struct examination *exam, json_t *configs)
{
    const struct wanted_class wanted = compare_classes(exam, configs);
    AUTO(ports_done) struct ports ports = ports_read();

    for_each_port (port, ports) {
        if (port->is_up)
            check_class_of_host(exam, port, wanted);
    }
}

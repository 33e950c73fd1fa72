#include "blockd/control/rdma_ports.h"

#include <jansson.h>
#include <string.h>

#include "common/log.h"
#include "transport/abilities.h"
#include "transport/nvme_rdma.h"

static const struct shortcoming unusable = {
    "cannot create a queue pair",
    "check the memlock limit, and that the card's driver and rdma-core are installed",
};

static const struct shortcoming *
find_shortcoming(enum fabric fabric, const struct device_abilities *abilities, enum rtrs_keys keys)
{
    if (fabric == FABRIC_NVME)
        return nvme_rdma_unfitness(abilities);
    return rtrs_unfitness(abilities, keys) ?: abilities->invalidates ? NULL : &only_fused_reads;
}

static enum port_fitness fitness_with(const struct shortcoming *lack)
{
    if (!lack)
        return PORT_FIT;
    return lack == &only_fused_reads ? PORT_NEEDS_FUSED_READS : PORT_UNFIT;
}

struct port_verdict port_judge(enum fabric fabric, const struct listener_config *port)
{
    struct device_abilities abilities;
    int r = address_probe(&port->address, &abilities);
    const struct shortcoming *lack =
        r < 0 ? &unusable : find_shortcoming(fabric, &abilities, port->keys);
    struct port_verdict verdict = {.fitness = PORT_MISSING};
    char address[RTRS_ADDRESS_TEXT_SIZE];

    if (r == -EADDRNOTAVAIL)
        return verdict;
    if (fabric == FABRIC_NVME)
        nvme_address_format(address, &port->address);
    else
        rtrs_address_format(address, &port->address);
    verdict.fitness = r < 0 ? PORT_FAILING : fitness_with(lack);
    verdict.remedy = lack ? lack->remedy : NULL;
    snprintf(verdict.text, sizeof(verdict.text), "%s on %s: %s %s%s%s",
             fabric == FABRIC_NVME ? "NVMe" : "RNBD", address, abilities.name,
             lack ? lack->what : "can serve it", r < 0 ? ": " : "", r < 0 ? strerror(-r) : "");
    return verdict;
}

void port_log(const struct port_verdict *verdict)
{
    if (verdict->fitness == PORT_NEEDS_FUSED_READS)
        log_warning("%s; %s", verdict->text, verdict->remedy);
    else if (verdict->remedy)
        log_error("cannot serve %s; %s", verdict->text, verdict->remedy);
}

int ports_of_listener(const struct listener_config *listener,
                      struct listener_config ports[MAX_PORTS_PER_LISTENER])
{
    struct rtrs_address found[MAX_PORTS_PER_LISTENER];
    int count = rtrs_address_expand(&listener->address, found, ARRAY_COUNT(found));

    for (int i = 0; i < count; i++)
        ports[i] = (struct listener_config){found[i], listener->keys};
    return count;
}

static int append_verdicts(json_t *verdicts, enum fabric fabric,
                           const struct listener_config *listener)
{
    static const char *const names[] = {[PORT_FIT] = "fit",
                                        [PORT_NEEDS_FUSED_READS] = "limited",
                                        [PORT_UNFIT] = "unfit",
                                        [PORT_FAILING] = "unfit"};
    struct listener_config ports[MAX_PORTS_PER_LISTENER];
    int count = ports_of_listener(listener, ports);

    for (int i = 0; i < count; i++) {
        const struct port_verdict verdict = port_judge(fabric, &ports[i]);
        if (verdict.fitness != PORT_MISSING &&
            json_array_append_new(verdicts, json_pack("{ss ss ss ss?}", "protocol",
                                                      fabric == FABRIC_NVME ? "nvme-rdma" : "rnbd",
                                                      "result", names[verdict.fitness], "detail",
                                                      verdict.text, "fix", verdict.remedy)) < 0)
            return -ENOMEM;
    }
    return MIN(count, 0);
}

int ports_print_verdicts(const struct options *options, struct error *error)
{
    json_auto_t *verdicts = json_array();
    int r = 0;

    for (enum fabric fabric = 0; fabric < FABRIC_COUNT; fabric++) {
        for (size_t i = 0; r == 0 && i < options->listener_counts[fabric]; i++)
            r = append_verdicts(verdicts, fabric, &options->listeners[fabric][i]);
    }
    if (r == 0 && (json_dumpf(verdicts, stdout, JSON_INDENT(2)) < 0 || puts("") < 0))
        r = -EIO;
    return r < 0 ? error_set(error, r, "cannot check the RDMA devices: %s", strerror(-r)) : 0;
}

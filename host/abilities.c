#include "host/abilities.h"

#include "host/drivers/driver.h"
#include "host/drivers/nvme_features.h"
#include "host/drivers/rnbd_fused_reads.h"
#include "host/linux/modprobe.h"
#include "host/linux/rdma_ports.h"

struct installed_protocols abilities_find_modules(void)
{
    struct installed_protocols installed;

    modprobe("nvme-fabrics", NVME_FABRICS);
    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++)
        installed.has[each] = module_find(host_protocols[each].module) != MODULE_MISSING;
    return installed;
}

struct abilities abilities_detect(const struct installed_protocols *installed,
                                  enum fused_reads fused_reads)
{
    struct abilities abilities = {.nvme_authentication = nvme_can_authenticate(),
                                  .nvme_tls = nvme_tls_state() == NVME_TLS_READY,
                                  .avoids_local_nvme_tcp = nvme_local_tcp_can_crash()};
    bool has_rdma = rdma_has_active_port();
    struct error ignored;

    for (enum protocol each = 0; each < PROTOCOL_COUNT; each++)
        abilities.protocols[each] =
            installed->has[each] && (has_rdma || !protocol_has(each, PROTOCOL_USES_RDMA));
    abilities.fused_reads =
        abilities.protocols[PROTOCOL_RNBD] &&
        rnbd_choose_fused_reads(fused_reads, running_kernel_release(), &ignored) > 0;
    return abilities;
}

int abilities_send(const struct client *client, const char *host, const struct abilities *abilities,
                   struct client_error *error)
{
    json_auto_t *body = abilities_to_json(abilities);

    if (!body)
        return client_fail(error, -ENOMEM, "out of memory");
    int r = client_call(client, "PUT", CLIENT_PATH("hosts", host, "abilities"), body, NULL, error);
    return MIN(r, 0);
}

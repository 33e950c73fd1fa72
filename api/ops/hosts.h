/* Registers and removes hosts, and allows tenants on them. None of these ends the transaction. */
#pragma once

#include "api/core/op.h"
#include "model/host.h"
#include "model/nvme_access.h"

/* Takes a record from host_new(). Returns 1 if it has registered the host, and 0 if an earlier
 * request for the same thing has. Either way it gives the ID. */
int host_create(struct op *op, const struct host *wanted, char id[ID_SIZE]);

int host_delete(struct op *op, const char *id);

/* `peer` is the IP:PORT that the report has come from, or empty. Returns 1 if the abilities differ
 * from those of the last report, and 0 if not. */
int host_record_abilities(struct op *op, const char *id, const struct abilities *abilities,
                          const char *peer);

/* With a NULL `access`, the tenant's NVMe access on the host stays as it is. */
int host_allow_tenant(struct op *op, const char *id, const char *tenant_id,
                      const struct nvme_access *access);
int host_disallow_tenant(struct op *op, const char *id, const char *tenant_id);

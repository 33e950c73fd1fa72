/* Warnings of limits under which an NVMe command could wait too long; see quota/nvme_wait.h. */
#pragma once

#include "api/http/request.h"

/* For a volume that has just been attached. */
int nvme_wait_check_attach(struct request *request, const char *volume_id, bool is_dedicated);

/* After a change of a volume, a tenant or a policy. Hosts keep the queues that they have. */
int nvme_wait_check_change(struct request *request, const char *id);

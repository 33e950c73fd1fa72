/* NVMe sessions: their credentials, and what the front end asks of the node. */
#pragma once

#include "blockd/control/admit/credentials.h"

extern const struct nvme_target_ops subsystem_ops;

extern const struct session_protocol nvme_session_protocol;

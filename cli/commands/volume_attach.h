/* The volume commands that concern a host. */
#pragma once

#include "cli/core/command.h"
#include "host/drivers/mapping_request.h"

#define FUSED_READS_OPTIONS (WITH(FUSED_READS) | WITH(NO_FUSED_READS))

/* Reads those options, for a map on this machine. */
int fused_reads_option(struct invocation *call, enum fused_reads *wish);

int attach_volume(struct invocation *call);
int detach_volume(struct invocation *call);
int map_volume(struct invocation *call);
int unmap_volume(struct invocation *call);
int refresh_volume(struct invocation *call);

/* Grows the volume's device after a resize, if it has one here. */
int follow_growth(struct invocation *call);

/* The volume commands that concern a host. */
#pragma once

#include "cli/core/command.h"

int attach_volume(struct invocation *call);
int detach_volume(struct invocation *call);
int map_volume(struct invocation *call);
int unmap_volume(struct invocation *call);
int refresh_volume(struct invocation *call);

/* Grows the volume's device after a resize, if it has one here. */
int follow_growth(struct invocation *call);

/* The volume commands that concern a host. */
#pragma once

#include "cli/command.h"

int attach_volume(struct invocation *call);
int detach_volume(struct invocation *call);
int map_volume(struct invocation *call);
int unmap_volume(struct invocation *call);

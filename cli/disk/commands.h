/* The commands that work on a disk pool's device or file, without the API or a daemon. */
#pragma once

#include "cli/core/command.h"

int format_pool(struct invocation *call);
int check_disk_pool(struct invocation *call);
int list_pool_contents(struct invocation *call);
int extract_from_pool(struct invocation *call);

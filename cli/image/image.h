/* The volume commands that move raw images, over NBD. */
#pragma once

#include "cli/command.h"

int import_volume(struct invocation *call);
int export_volume(struct invocation *call);

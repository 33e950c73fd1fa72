/* The volume commands that move disk images, over NBD. */
#pragma once

#include "cli/core/command.h"

int import_volume(struct invocation *call);
int export_volume(struct invocation *call);

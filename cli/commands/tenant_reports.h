/* What a tenant may still create, and what it has consumed. */
#pragma once

#include "cli/core/command.h"

int show_capacity(struct invocation *call);
int show_metering(struct invocation *call);

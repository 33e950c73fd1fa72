/* This machine's network interfaces. */
#pragma once

#include "common/net/endpoint.h"

/* Returns 1 if an interface that has a link has the address, 0 if none has, or a negative errno. */
int interface_is_up_at(const union endpoint *address);

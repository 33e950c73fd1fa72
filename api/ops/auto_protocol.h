/* Resolves the protocol "auto". docs/protocols.md has the rules. */
#pragma once

#include "api/core/op.h"
#include "model/host.h"
#include "model/volume.h"

int protocol_choose(struct op *op, const struct host *host, const struct volume *volume,
                    enum protocol *protocol);

/* An orchestrator's names, which may be any text, as names in Berth. */
#pragma once

#include "host/csi/call.h"

/* Keeps what Berth accepts as it is. Two texts never get the same name. */
int naming_translate(struct call *call, const char *text, char name[NAME_MAX_BYTES + 1]);

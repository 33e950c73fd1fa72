/* Keeps each series of the audit trail within its bound, without letting a flood erase what came
 * before it.
 *
 * Refusing requests at the bound would lock a busy tenant out for weeks, and dropping the oldest
 * events would let it erase any act. So the events go from the series' largest group, which a flood
 * is, and from the middle of that group. An event of the server then says what is missing. */
#pragma once

#include "api/core/service.h"

/* Removes one batch if the series is over its bound, and returns 1 if it has. Call it in a
 * transaction that writes. */
int audit_trim(struct service *service, struct sql_db *db, const char *series);

/* The same for every series, each in a transaction of its own, which writes only if it has to. */
int audit_trim_all(struct service *service);

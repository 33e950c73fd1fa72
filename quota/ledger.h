/* Accounts for the resources that connections take, for one tenant or for a whole node.
 *
 * A connection is first granted its resources, and then uses them. A grant outlasts an outage, so
 * that the reconnect always fits. The caller serialises all calls. */
#pragma once

#include "quota/limits.h"

struct ledger {
    struct quota_amounts limits, granted, used;
};

void ledger_init(struct ledger *ledger);

/* Whether a grant can go from `had` to `wanted`. Only the amounts that grow have to fit. */
bool ledger_admits(const struct ledger *ledger, const struct quota_amounts *had,
                   const struct quota_amounts *wanted, struct quota_shortfall *shortfall);

/* Both replace one session's part of the totals: it `had` so much, and now `has` so much. */
void ledger_regrant(struct ledger *ledger, const struct quota_amounts *had,
                    const struct quota_amounts *has);
void ledger_record_use(struct ledger *ledger, const struct quota_amounts *had,
                       const struct quota_amounts *has);

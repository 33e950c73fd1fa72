#include "quota/ledger.h"

#include <assert.h>

void ledger_init(struct ledger *ledger)
{
    *ledger = (struct ledger){.limits = quota_unlimited()};
}

bool ledger_admits(const struct ledger *ledger, const struct quota_amounts *had,
                   const struct quota_amounts *wanted, struct quota_shortfall *shortfall)
{
    struct quota_amounts growth;

    for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++)
        growth.of[key] = wanted->of[key] > had->of[key] ? wanted->of[key] - had->of[key] : 0;
    return quota_admits(&ledger->limits, &ledger->granted, &growth, shortfall);
}

static void replace(struct quota_amounts *total, const struct quota_amounts *had,
                    const struct quota_amounts *has)
{
    for (enum quota_key key = 0; key < QUOTA_KEY_COUNT; key++) {
        assert(total->of[key] >= had->of[key]);
        total->of[key] += has->of[key] - had->of[key];
    }
}

void ledger_regrant(struct ledger *ledger, const struct quota_amounts *had,
                    const struct quota_amounts *has)
{
    replace(&ledger->granted, had, has);
}

void ledger_record_use(struct ledger *ledger, const struct quota_amounts *had,
                       const struct quota_amounts *has)
{
    replace(&ledger->used, had, has);
}

#include "api/catalog/party.h"

#include "common/log_limit.h"

static _Thread_local struct party *current;

void party_init(struct party *party, bool is_privileged)
{
    *party = (struct party){.reading.is_privileged = is_privileged,
                            .writing.is_privileged = is_privileged};
}

void party_work_for(struct party *party)
{
    current = party;
}

struct party *party_of_thread(void)
{
    return current;
}

bool party_may_log(void)
{
    return !current || !current->log_subject || log_limit_allows(current->log_subject);
}

#include "api/catalog/party.h"

enum {
    LOG_LINES_PER_SECOND = 10,
    LOG_BURST_SECONDS = 100,
};

static _Thread_local struct party *current;

void party_init(struct party *party, bool is_privileged)
{
    *party = (struct party){.reading.is_privileged = is_privileged,
                            .writing.is_privileged = is_privileged};
    if (!is_privileged)
        bucket_configure(&party->log_lines, LOG_LINES_PER_SECOND, LOG_BURST_SECONDS * NS_PER_SECOND,
                         monotonic_ns());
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
    int64_t now_ns = monotonic_ns();

    if (!current)
        return true;
    if (!bucket_is_open(&current->log_lines, now_ns))
        return false;
    bucket_charge(&current->log_lines, 1, now_ns);
    return true;
}

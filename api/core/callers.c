#include "api/core/callers.h"

#include "common/index.h"
#include "common/lock.h"
#include "common/text.h"

enum {
    PACED_ANSWERS_PER_SECOND = 500,
    PACED_BURST_MS = 200,
    PAUSE_MAX_MS = 1000,
    PROBE_PAUSE_MAX_MS = 250,
    RESERVE_USES_MAX = 5000, /* the rest of the reserve is the operator's */
};

const char *const caller_class_names[] = {"tenants", "hosts", "strangers", "operator"};

/* The open requests of the first three classes leave the operator 128 of a listener's connections.
 * Their requests under way leave a third of a node's connections for the operator and the jobs. One
 * tenant may have more open than a CSI controller has workers, which is 130. */
static const struct {
    struct turn_rules open, under_way;
} rules[CALLER_CLASS_COUNT] = {
    [CALLERS_TENANTS] = {{.slots = 576, .most_each = 256, .reserve = 64},
                         {.slots = 192, .most_each = 32, .reserve = 64}},
    [CALLERS_HOSTS] = {{.slots = 256, .most_each = 96, .reserve = 64},
                       {.slots = 128, .most_each = 32, .reserve = 32}},
    [CALLERS_STRANGERS] = {{.slots = 64, .most_each = 32}, {.slots = 64, .most_each = 32}},
    [CALLERS_OPERATOR] = {{.slots = UINT16_MAX, .most_each = UINT16_MAX},
                          {.slots = UINT16_MAX, .most_each = UINT16_MAX}},
};

static void pace_init(struct bucket *answers)
{
    bucket_configure(answers, PACED_ANSWERS_PER_SECOND, PACED_BURST_MS * NS_PER_MS, monotonic_ns());
}

static void caller_init(struct caller *caller, enum caller_class class, const char *id)
{
    *caller = (struct caller){.class = class};
    TEXT_SET(caller->id, id);
    party_init(&caller->party, class == CALLERS_OPERATOR);
    pace_init(&caller->refusals);
    pace_init(&caller->probes);
    if (class != CALLERS_OPERATOR)
        caller->party.log_subject = text_if_any(caller->id) ?: "callers without a valid token";
}

void callers_init(struct callers *callers)
{
    *callers = (struct callers){.lock = PTHREAD_MUTEX_INITIALIZER};
    party_init(&callers->arrivals, true);
    caller_init(&callers->of_operator, CALLERS_OPERATOR, NULL);
    for (size_t i = 0; i < STRANGER_GROUPS; i++)
        caller_init(&callers->strangers[i], CALLERS_STRANGERS, NULL);
    for (size_t i = 0; i < CALLER_CLASS_COUNT; i++) {
        turns_init(&callers->slots[i].open, rules[i].open);
        turns_init(&callers->slots[i].reads, rules[i].under_way);
        turns_init(&callers->slots[i].changes, rules[i].under_way);
    }
}

void callers_free(struct callers *callers)
{
    tdestroy(callers->owners, free);
    callers->owners = NULL;
}

struct caller *callers_find(struct callers *callers, const struct token *token)
{
    if (!*token->owner_id)
        return &callers->of_operator;
    LOCKED(&callers->lock);
    struct caller *caller = index_find(&callers->owners, token->owner_id);
    if (caller || !(caller = malloc(sizeof(*caller))))
        return caller;
    caller_init(caller, *token->tenant_id ? CALLERS_TENANTS : CALLERS_HOSTS, token->owner_id);
    if (index_add(&callers->owners, caller) == 0)
        return caller;
    free(caller);
    return NULL;
}

struct caller *callers_find_stranger(struct callers *callers, const char *address)
{
    const char *port = strrchr(address, ':') ?: address;
    uint64_t hash = 0;

    while (address < port)
        hash = hash * 31 + (unsigned char)*address++;
    return &callers->strangers[hash % STRANGER_GROUPS];
}

int caller_enter(struct callers *callers, struct caller *caller, bool is_change,
                 struct request_slots *slots)
{
    struct caller_slots *of_class = &callers->slots[caller->class];
    uint64_t deadline_ns = monotonic_ns() + CALLER_WAIT_SECONDS * NS_PER_SECOND;

    if (turn_take(&of_class->open, &caller->open, 0, &slots->open) < 0)
        return -EBUSY;
    int r =
        turn_take(is_change ? &of_class->changes : &of_class->reads,
                  is_change ? &caller->changes : &caller->reads, deadline_ns, &slots->under_way);
    if (r < 0)
        turn_end(&slots->open);
    return r;
}

void caller_leave(struct request_slots *slots)
{
    turn_end(&slots->under_way);
    turn_end(&slots->open);
}

static uint64_t *count_in(struct reserve_uses *uses, uint64_t shortage)
{
    if (uses->shortage < shortage)
        *uses = (struct reserve_uses){.shortage = shortage};
    return &uses->count;
}

bool caller_use_reserve(struct callers *callers, struct caller *caller, uint64_t shortage)
{
    LOCKED(&callers->lock);
    uint64_t *own = count_in(&caller->reserve_uses, shortage);
    uint64_t *all = count_in(&callers->reserve_uses, shortage);

    if (*own + *all >= RESERVE_USES_MAX)
        return false;
    ++*own;
    ++*all;
    return true;
}

static unsigned pace(struct bucket *answers, uint64_t most_ms)
{
    int64_t now_ns = monotonic_ns();
    uint64_t debt_ms = MAX(RELAXED_LOAD(&answers->empty_at_ns) - now_ns, 0) / NS_PER_MS;

    if (debt_ms < most_ms)
        bucket_charge(answers, 1, now_ns);
    return MIN(debt_ms, most_ms);
}

unsigned caller_pace_answer(struct caller *caller)
{
    return pace(&caller->refusals, PAUSE_MAX_MS);
}

unsigned caller_pace_probe(struct caller *caller)
{
    return pace(&caller->probes, PROBE_PAUSE_MAX_MS);
}

/* Accounts, and the claims that need no thread. */
#include <stdlib.h>

#include "blockd/store/guard/state.h"
#include "common/index.h"
#include "common/text.h"

int space_account_open(struct space_guard *guard, const char *tenant_id,
                       struct space_account **opened)
{
    *opened = NULL;
    if (!guard)
        return 0;
    LOCKED(&guard->lock);
    struct space_account *account = index_find(&guard->accounts, tenant_id ?: "");
    if (!account) {
        account = calloc(1, sizeof(*account));
        if (!account)
            return -ENOMEM;
        text_set(account->tenant_id, ID_SIZE, tenant_id);
        account->guard = guard;
        floors_assign_locked(account, NULL);
        if (index_add(&guard->accounts, account) < 0) {
            free(account);
            return -ENOMEM;
        }
    }
    account->users++;
    *opened = account;
    return 0;
}

void space_account_close(struct space_account **closed)
{
    struct space_account *account = *closed;

    if (!account)
        return;
    LOCKED(&account->guard->lock);
    if (--account->users == 0) {
        index_remove(&account->guard->accounts, account);
        free(account);
    }
    *closed = NULL;
}

void space_account_add_unlisted(struct space_account *account, int64_t bytes)
{
    if (!account || !bytes)
        return;
    int64_t old_bytes = atomic_fetch_add(&account->unlisted_bytes, bytes);
    if (!old_bytes || bytes < 0)
        space_guard_note_change(account->guard);
}

bool space_account_is_watched(const struct space_account *account)
{
    return account && atomic_load_explicit(&account->guard->is_watching, memory_order_acquire);
}

struct space_claim space_claim_for(struct space_account *account, const struct store_io *io,
                                   bool thick)
{
    const struct pool *pool = account->guard->pool;
    uint64_t unit = pool->allocation_bytes, last = io->offset + io->bytes - 1;
    uint64_t bytes = (last | (unit - 1)) - (io->offset & -unit) + 1;
    bool frees_first = io->op == STORE_ZERO && !io->is_discard && pool->type->lends_thick_space;

    if (thick)
        return (struct space_claim){account, CLAIM_OWN,
                                    frees_first ? MIN(bytes, POOL_LENT_BYTES) : 0};
    if (io->op == STORE_ZERO && !io->keep_allocated)
        return (struct space_claim){account, CLAIM_METADATA, 2 * unit + pool->mapping_bytes};
    return (struct space_claim){account, CLAIM_WRITE, bytes + pool->mapping_bytes};
}

struct space_claim space_claim_for_copy(struct space_account *account, const struct store_io *io,
                                        bool thick)
{
    return (struct space_claim){account, CLAIM_COPY,
                                account && !thick ? space_claim_for(account, io, false).bytes : 0};
}

/* The sums wrap, so only their differences count. */
static bool has_reached(int64_t sum, int64_t mark)
{
    return (int64_t)((uint64_t)sum - (uint64_t)mark) >= 0;
}

bool claim_above(const struct space_claim *claim, uint64_t floor_bytes)
{
    struct space_guard *guard = claim->account->guard;
    uint64_t claimed = (uint64_t)atomic_fetch_add(&guard->claimed, claim->bytes) + claim->bytes;
    int64_t wake_at = RELAXED_LOAD(&guard->wake_at);

    if (claim->kind != CLAIM_OWN && !has_reached(guard->limit, claimed + floor_bytes)) {
        atomic_fetch_sub(&guard->claimed, claim->bytes);
        return false;
    }
    if (has_reached(claimed, wake_at) &&
        atomic_compare_exchange_strong(&guard->wake_at, &wake_at, claimed + INT64_MAX / 2))
        mailbox_wake(&guard->mailbox);
    return true;
}

/* In a crowded pool, overwrites have to show that they need no space, and so leave the room to the
 * claims that wait. */
bool space_claim_try(const struct space_claim *claim)
{
    struct space_guard *guard = claim->account->guard;
    uint64_t floor_bytes =
        RELAXED_LOAD(&guard->common_floor_bytes) ?: RELAXED_LOAD(&claim->account->floor_bytes);

    return (claim->kind == CLAIM_OWN || !RELAXED_LOAD(&guard->is_crowded)) &&
           claim_above(claim, floor_bytes);
}

void space_claim_end_part(struct space_claim *claim, uint64_t bytes)
{
    if (!claim)
        return;
    const struct space_claim part = {claim->account, claim->kind, MIN(bytes, claim->bytes)};
    claim->bytes -= part.bytes;
    space_claim_end(&part);
}

void space_account_note_discard(struct space_account *account)
{
    RELAXED_STORE(&account->needed_census, RELAXED_LOAD(&account->guard->censuses_begun) + 1);
}

void space_claim_end(const struct space_claim *claim)
{
    if (!claim->account || !claim->bytes)
        return;
    claim->account->guard->ended += claim->bytes;
    if (claim->kind == CLAIM_RESERVATION)
        mailbox_wake(&claim->account->guard->mailbox);
}

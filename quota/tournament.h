/* Keeps track of the lowest key among numbered slots. Unlike a heap, it never moves an item, so a
 * change touches only its own compact array. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TOURNAMENT_ABSENT INT64_MAX

struct tournament_entry {
    int64_t key;
    size_t slot;
};

/* It starts zeroed. */
struct tournament {
    struct tournament_entry *entries; /* a binary tree, with its root at 1 and the slots last */
    size_t slot_count;
};

/* New slots are absent. */
int tournament_reserve(struct tournament *tournament, size_t slot_count);
void tournament_done(struct tournament *tournament);

void tournament_set(struct tournament *tournament, size_t slot, int64_t key);

/* The winner's key is TOURNAMENT_ABSENT if all slots are absent. */
static inline struct tournament_entry tournament_winner(const struct tournament *tournament)
{
    return tournament->entries ? tournament->entries[1]
                               : (struct tournament_entry){.key = TOURNAMENT_ABSENT};
}

/* Starts loading what a change of this slot will need. The levels near the root stay cached. */
static inline void tournament_prefetch(const struct tournament *tournament, size_t slot)
{
    for (size_t place = tournament->slot_count + slot; place >= 4; place /= 2)
        __builtin_prefetch(&tournament->entries[place], 1);
}

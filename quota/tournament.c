#include "quota/tournament.h"

#include <errno.h>
#include <stdlib.h>

int tournament_reserve(struct tournament *tournament, size_t slot_count)
{
    struct tournament grown = {.slot_count = 1};

    if (slot_count <= tournament->slot_count)
        return 0;
    while (grown.slot_count < slot_count)
        grown.slot_count *= 2;
    grown.entries = calloc(2 * grown.slot_count, sizeof(*grown.entries));
    if (!grown.entries)
        return -ENOMEM;
    for (size_t i = 0; i < 2 * grown.slot_count; i++)
        grown.entries[i].key = TOURNAMENT_ABSENT;
    for (size_t slot = 0; slot < tournament->slot_count; slot++)
        tournament_set(&grown, slot, tournament->entries[tournament->slot_count + slot].key);
    tournament_done(tournament);
    *tournament = grown;
    return 0;
}

void tournament_done(struct tournament *tournament)
{
    free(tournament->entries);
    *tournament = (struct tournament){0};
}

void tournament_set(struct tournament *tournament, size_t slot, int64_t key)
{
    struct tournament_entry *entries = tournament->entries;
    size_t place = tournament->slot_count + slot;

    if (entries[place].key == key)
        return;
    for (; place > 1; place /= 2) {
        struct tournament_entry rival = entries[place ^ 1];
        /* A mask in place of a branch, which could not be predicted. */
        size_t loses = -(size_t)(rival.key < key);

        entries[place] = (struct tournament_entry){key, slot};
        slot ^= (slot ^ rival.slot) & loses;
        key = rival.key < key ? rival.key : key;
    }
    entries[1] = (struct tournament_entry){key, slot};
}

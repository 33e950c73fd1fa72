/* Two small containers. Both start zeroed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A set of numbers that finds its lowest member quickly. */
struct bitset {
    uint64_t *words;
    uint64_t *summary; /* a bit for each word that is not 0 */
    size_t summary_count;
    size_t cursor; /* the summary is 0 before it */
};

/* Makes room for the numbers below `end`. */
int bitset_reserve(struct bitset *set, uint64_t end);
void bitset_put(struct bitset *set, uint64_t number, bool is_member);
void bitset_add_range(struct bitset *set, uint64_t first, uint64_t end);
bool bitset_find_lowest(struct bitset *set, uint64_t *number);
void bitset_done(struct bitset *set);

struct stack {
    uint64_t *items;
    size_t count, capacity;
};

int stack_push(struct stack *stack, uint64_t item);
void stack_done(struct stack *stack);

/* For a stack that is not empty. stack_has() needs it sorted. */
void stack_sort(struct stack *stack);
bool stack_has(const struct stack *stack, uint64_t item);

static inline uint64_t stack_pop(struct stack *stack)
{
    return stack->items[--stack->count];
}

/* Leaves `from` empty. */
static inline struct stack stack_take(struct stack *from)
{
    struct stack taken = *from;

    *from = (struct stack){0};
    return taken;
}

#include "blockd/store/disk/engine/containers.h"

#include <errno.h>
#include <string.h>

#include "common/macros.h"

enum {
    WORD_BITS = 64,
    FIRST_CAPACITY = 256,
};

static int extend_with_zeros(uint64_t **words, size_t old_count, size_t count)
{
    uint64_t *larger = reallocarray(*words, count, sizeof(*larger));

    if (!larger)
        return -ENOMEM;
    memset(larger + old_count, 0, (count - old_count) * sizeof(*larger));
    *words = larger;
    return 0;
}

int bitset_reserve(struct bitset *set, uint64_t end)
{
    size_t old = set->summary_count, count = howmany(end, WORD_BITS * WORD_BITS);

    if (count <= old)
        return 0;
    int r = extend_with_zeros(&set->words, old * WORD_BITS, count * WORD_BITS)
                ?: extend_with_zeros(&set->summary, old, count);
    if (r == 0)
        set->summary_count = count;
    return r;
}

static void put_bit(uint64_t *words, uint64_t number, bool value)
{
    uint64_t *word = &words[number / WORD_BITS], bit = UINT64_C(1) << number % WORD_BITS;

    *word = value ? *word | bit : *word & ~bit;
}

void bitset_put(struct bitset *set, uint64_t number, bool is_member)
{
    size_t word = number / WORD_BITS;

    put_bit(set->words, number, is_member);
    if (is_member || !set->words[word])
        put_bit(set->summary, word, is_member);
    if (is_member)
        set->cursor = MIN(set->cursor, word / WORD_BITS);
}

void bitset_add_range(struct bitset *set, uint64_t first, uint64_t end)
{
    while (first < end) {
        bool fills_word = first % WORD_BITS == 0 && end - first >= WORD_BITS;

        if (fills_word)
            set->words[first / WORD_BITS] = UINT64_MAX;
        bitset_put(set, first, true);
        first += fills_word ? WORD_BITS : 1;
    }
}

bool bitset_find_lowest(struct bitset *set, uint64_t *number)
{
    while (set->cursor < set->summary_count && !set->summary[set->cursor])
        set->cursor++;
    if (set->cursor == set->summary_count)
        return false;
    size_t word = set->cursor * WORD_BITS + __builtin_ctzll(set->summary[set->cursor]);
    *number = word * WORD_BITS + __builtin_ctzll(set->words[word]);
    return true;
}

void bitset_done(struct bitset *set)
{
    free(set->words);
    free(set->summary);
}

int stack_push(struct stack *stack, uint64_t item)
{
    if (stack->count == stack->capacity) {
        size_t capacity = MAX(2 * stack->capacity, FIRST_CAPACITY);
        uint64_t *larger = reallocarray(stack->items, capacity, sizeof(*larger));

        if (!larger)
            return -ENOMEM;
        *stack = (struct stack){larger, stack->count, capacity};
    }
    stack->items[stack->count++] = item;
    return 0;
}

void stack_done(struct stack *stack)
{
    free(stack_take(stack).items);
}

static int compare_items(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

    return (first > second) - (first < second);
}

void stack_sort(struct stack *stack)
{
    qsort(stack->items, stack->count, sizeof(*stack->items), compare_items);
}

bool stack_has(const struct stack *stack, uint64_t item)
{
    return bsearch(&item, stack->items, stack->count, sizeof(item), compare_items);
}

#include "cli/bench/contents.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>

#include "common/id.h"
#include "common/zeros.h"

#define BLOCK_WORDS (CONTENTS_BLOCK_BYTES / sizeof(uint64_t))
#define ODD_STEP UINT64_C(0x9e3779b97f4a7c15)

int contents_init(struct contents *contents, uint64_t bytes)
{
    *contents = (struct contents){.generations = calloc(bytes / CONTENTS_BLOCK_BYTES, 1)};
    random_bytes(&contents->seed, sizeof(contents->seed));
    return contents->generations ? 0 : -ENOMEM;
}

void contents_done(struct contents *contents)
{
    free(contents->generations);
    *contents = (struct contents){0};
}

void contents_advance(struct contents *contents)
{
    assert(contents->generation < UINT8_MAX);
    contents->generation++;
}

/* A block is a row of words that grow by ODD_STEP, which is cheap enough to make and to check at a
 * card's speed. Multiplying by an odd number and folding can both be undone, so no two blocks or
 * generations start with the same word. */
static uint64_t first_word(const struct contents *contents, uint64_t block, uint8_t generation)
{
    uint64_t word = (contents->seed ^ (block << 8 | generation)) * ODD_STEP;

    return word ^ word >> 32;
}

void contents_write(struct contents *contents, void *buffer, uint64_t offset, uint32_t bytes)
{
    uint64_t *words = buffer, block = offset / CONTENTS_BLOCK_BYTES;

    for (; bytes; bytes -= CONTENTS_BLOCK_BYTES, words += BLOCK_WORDS, block++) {
        uint64_t word = first_word(contents, block, contents->generation);
        for (size_t i = 0; i < BLOCK_WORDS; i++, word += ODD_STEP)
            words[i] = word;
        RELAXED_STORE(&contents->generations[block], contents->generation);
    }
}

static bool is_row_from(const uint64_t *words, uint64_t word)
{
    uint64_t differences = 0;

    for (size_t i = 0; i < BLOCK_WORDS; i++, word += ODD_STEP)
        differences |= words[i] ^ word;
    return !differences;
}

static const char *diagnose(const struct contents *contents, const uint64_t *words, uint64_t block,
                            uint8_t generation)
{
    if (is_all_zeros(words, CONTENTS_BLOCK_BYTES))
        return "only zeros";
    for (uint8_t older = 1; older < generation; older++) {
        if (is_row_from(words, first_word(contents, block, older)))
            return "an older write";
    }
    return is_row_from(words, *words) ? "the data of another block" : "damaged data";
}

int contents_check(const struct contents *contents, const void *buffer, uint64_t offset,
                   uint32_t bytes, struct error *error)
{
    const uint64_t *words = buffer;
    uint64_t block = offset / CONTENTS_BLOCK_BYTES;

    for (; bytes; bytes -= CONTENTS_BLOCK_BYTES, words += BLOCK_WORDS, block++) {
        uint8_t generation = RELAXED_LOAD(&contents->generations[block]);
        assert(generation);
        if (!is_row_from(words, first_word(contents, block, generation)))
            return error_set(error, -EILSEQ, "wrong data: the 4 KiB at byte %" PRIu64 " hold %s",
                             block * CONTENTS_BLOCK_BYTES,
                             diagnose(contents, words, block, generation));
    }
    return 0;
}

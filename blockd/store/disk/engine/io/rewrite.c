/* A write through a bounce buffer, whose first half is an image of the cluster. The old blocks are
 * fetched with one read from the entry's own cluster and one from its base. Such a read also brings
 * in the blocks between those that are wanted, which no mask ever shows. After a failed read, only
 * the wanted blocks are read. */
#include "blockd/store/disk/engine/io/piece.h"

static void go_on(struct task *task);

static int fetch(struct piece *piece, uint32_t cluster, uint16_t *mask)
{
    const struct bounce *bounce = piece->bounce;
    uint16_t blocks = piece->unreadable ? mask_first_run(*mask) : *mask;
    uint8_t *image = bounce->buffer + (blocks & bounce->in_second_half ? DISK_CLUSTER_BYTES : 0);
    uint32_t from = mask_start(blocks), to = mask_end(blocks);

    *mask &= ~blocks;
    return piece_transfer(piece, TRANSFER_READ, image + from, cluster * DISK_CLUSTER_BYTES + from,
                          to - from, go_on);
}

static void assemble(const struct piece *piece)
{
    const struct bounce *bounce = piece->bounce;
    uint8_t *new_data = bounce->buffer + piece_offset(piece) % DISK_CLUSTER_BYTES;

    for (unsigned block = 0; block < CLUSTER_BLOCKS; block++) {
        uint8_t *bytes = bounce->buffer + block * BLOCK_BYTES;

        if (bounce->in_second_half >> block & 1)
            memcpy(bytes, bytes + DISK_CLUSTER_BYTES, BLOCK_BYTES);
        else if (bounce->to_zero >> block & 1)
            memset(bytes, 0, BLOCK_BYTES);
    }
    if (piece->io->op == STORE_ZERO)
        memset(new_data, 0, piece->step_bytes);
    else
        memcpy(new_data, piece_data(piece), piece->step_bytes);
}

static int next_transfer(struct piece *piece)
{
    struct bounce *bounce = piece->bounce;
    struct map_entry *old = &bounce->to_fetch;

    if (old->own_mask)
        return fetch(piece, old->own, &old->own_mask);
    if (old->base_mask)
        return fetch(piece, old->base, &old->base_mask);
    assemble(piece);
    return piece_transfer(piece, TRANSFER_DURABLE_WRITE, bounce->buffer + bounce->from,
                          (bounce->merged.own ?: piece->own) * DISK_CLUSTER_BYTES + bounce->from,
                          bounce->to - bounce->from, write_end);
}

static void go_on(struct task *task)
{
    if (task->status < 0)
        write_end_unread(task);
    else
        next_transfer(piece_of(task));
}

int rewrite_begin(struct piece *piece)
{
    struct bounce *bounce = piece->bounce;
    uint16_t in_own = bounce->to_fetch.own_mask, in_base = bounce->to_fetch.base_mask;

    /* The smaller part, since it has to be copied from there. */
    bounce->in_second_half =
        __builtin_popcount(in_own) < __builtin_popcount(in_base) ? in_own : in_base;
    return next_transfer(piece);
}

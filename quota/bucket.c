#include "quota/bucket.h"

static int64_t saved_ns(const struct bucket *bucket, int64_t now_ns)
{
    return MIN(MAX(now_ns - RELAXED_LOAD(&bucket->empty_at_ns), 0),
               RELAXED_LOAD(&bucket->depth_ns));
}

void bucket_configure(struct bucket *bucket, uint64_t units_per_second, int64_t depth_ns,
                      int64_t now_ns)
{
    uint64_t old_pace = RELAXED_LOAD(&bucket->pace), pace = pace_of(units_per_second);
    int64_t old_depth_ns = RELAXED_LOAD(&bucket->depth_ns);
    double used_ns = 0;

    if (pace == old_pace && depth_ns == old_depth_ns)
        return;
    if (old_pace)
        used_ns = (double)(old_depth_ns - saved_ns(bucket, now_ns)) * pace / old_pace;
    RELAXED_STORE(&bucket->pace, pace);
    RELAXED_STORE(&bucket->depth_ns, depth_ns);
    RELAXED_STORE(&bucket->empty_at_ns,
                  used_ns < depth_ns ? now_ns - depth_ns + (int64_t)used_ns : now_ns);
}

uint64_t bucket_balance(const struct bucket *bucket, int64_t now_ns)
{
    uint64_t pace = RELAXED_LOAD(&bucket->pace);

    return pace ? ((unsigned __int128)saved_ns(bucket, now_ns) << 32) / pace : 0;
}

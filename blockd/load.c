#include "blockd/load.h"

#include <string.h>

#include "common/clock.h"
#include "common/macros.h"

/* A session is made some seconds before its first IO. So each new one counts as this much load at
 * first, or a burst of them would all go to the worker that was idlest before it. */
#define NEW_SESSION_LOAD 0.1
#define FADE_NS (10 * NS_PER_SECOND) /* in which that falls to about a third */
/* Loads that differ by less count as equal, and then the number of sessions decides. Sessions that
 * are idle now may be busy later. */
#define NOISE 0.05

void load_init(struct load *load, uint64_t now_ns)
{
    *load = (struct load){0};
    for (size_t i = 0; i < LOAD_SAMPLES; i++)
        load->samples[i].at_ns = now_ns;
}

void load_sample(struct load *load, uint64_t now_ns)
{
    const struct load_sample now = {now_ns, RELAXED_LOAD(&load->busy_ns)};
    const struct load_sample *newest = load->samples, *oldest = &load->samples[LOAD_SAMPLES - 1];

    if (now_ns < newest->at_ns + NS_PER_SECOND)
        return;
    /* A round of the worker counts when it ends, so a long one can add more than the interval. */
    load->measured = MIN((double)(now.busy_ns - oldest->busy_ns) / (now_ns - oldest->at_ns), 1);
    load->expected *= (double)FADE_NS / (FADE_NS + now_ns - newest->at_ns);
    memmove(load->samples + 1, load->samples, (LOAD_SAMPLES - 1) * sizeof(now));
    load->samples[0] = now;
}

void load_add_session(struct load *load)
{
    load->sessions++;
    load->expected += NEW_SESSION_LOAD;
}

/* A session that has gone is not expected to bring load any more. */
void load_remove_session(struct load *load)
{
    load->sessions--;
    load->expected = MIN(load->expected, load->sessions * NEW_SESSION_LOAD);
}

static double total(const struct load *load)
{
    return load->measured + load->expected;
}

size_t load_choose(struct load *const *loads, size_t count)
{
    double least = total(loads[0]);
    size_t chosen = count;

    for (size_t i = 1; i < count; i++)
        least = MIN(least, total(loads[i]));
    for (size_t i = 0; i < count; i++) {
        if (total(loads[i]) < least + NOISE &&
            (chosen == count || loads[i]->sessions < loads[chosen]->sessions))
            chosen = i;
    }
    return chosen;
}

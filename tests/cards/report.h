/* What the card tells the tests. $CARD_REPORT.log gets a line for each finding, and
 * $CARD_REPORT.counts holds the counts of the running process, as native 64-bit integers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/macros.h"

enum count {
    COUNT_QP,
    COUNT_MR,
    COUNT_PD,
    COUNT_CQ,
    COUNT_SRQ,
    COUNT_MW,
    COUNT_RING_BYTES, /* what the real card would pin for its queues */
    COUNT_KINDS,
};

enum finding {
    REFUSED,   /* the provider returns an error, which a program may ask for to learn its limits */
    VIOLATION, /* the real card would break a connection, lose work, or crash the program */
    EXPOSED,   /* "ADDRESS BYTES" of a region that a peer may write to */
};

void report_open(const char *prefix);
bool report_has_flag(const char *name);  /* whether the test has made $CARD_REPORT.NAME */
bool report_take_flag(const char *name); /* likewise, and removes it */
void report_count(enum count count, int64_t change);

/* Only the first 1,000 of each kind are written. */
PRINTF_LIKE(2) void report(enum finding finding, const char *format, ...);

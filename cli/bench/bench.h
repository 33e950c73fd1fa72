/* One run of `berthctl bench`. */
#pragma once

#include "cli/bench/contents.h"
#include "cli/core/command.h"
#include "host/drivers/driver.h"

struct bench {
    struct invocation *call;
    const struct host_protocol *protocol;
    uint64_t size_bytes, seconds; /* of the scratch volume, and of each load */
    struct attachment_key key;    /* of the scratch volume on this host */
    struct traffic_class traffic_class;
    struct contents contents;
    const atomic_bool *is_interrupted;
};

static inline int bench_check_signal(struct bench *bench)
{
    return *bench->is_interrupted ? client_fail(&bench->call->error, -EINTR, "interrupted") : 0;
}

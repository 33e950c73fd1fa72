/* The settings of berth-agent. */
#pragma once

#include "common/config/settings.h"
#include "host/drivers/mapping_request.h"

struct options {
    struct configuration config;
    const char *api, *token_file;
    const char *ca_file; /* or NULL */
    const char *host;    /* NULL until main() has put in the machine's name */
    struct traffic_class traffic_class;
    setting_number queue_limit_seconds, poll_seconds;
    enum fused_reads fused_reads;
};

extern const struct program agent_program;

/* For any program whose options begin with a `struct options`. */
setting_taker options_take_api, options_take_fused_reads;
setting_taker options_take_traffic_class;
int options_load_files(const void *options, struct error *error);

// clang-format off
#define SETTING_API \
    {"api", "URL", "https://HOST:PORT, http://HOST:PORT on loopback, or unix:PATH", \
     options_take_api, offsetof(struct options, api), .traits = SETTING_REQUIRED}
#define SETTING_CA_FILE \
    {"ca-file", "FILE", "the authorities to trust, in place of the system's", setting_take_text, \
     offsetof(struct options, ca_file), .traits = SETTING_PATH}
#define SETTINGS_OF_RECONCILER \
    {"traffic-class", "N", "the ToS byte of RDMA packets; becomes every RoCE port's default", \
     .take = options_take_traffic_class}, \
    {"queue-limit", "TIME", "how long IO waits in an outage before it fails", \
     setting_take_seconds, offsetof(struct options, queue_limit_seconds), .fallback = "10m", \
     .traits = SETTING_LIVE}, \
    {"poll", "TIME", "how often to ask for the host's attachments", setting_take_seconds, \
     offsetof(struct options, poll_seconds), .least = 1, .fallback = "2s", \
     .traits = SETTING_LIVE}, \
    {"fused-reads", "WHEN", "auto (on kernels known to take them), always or never", \
     options_take_fused_reads, .fallback = "auto"}
// clang-format on

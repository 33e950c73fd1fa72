/* QoS on the command line, and the IO figures that go with it. */
#pragma once

#include "cli/core/request.h"

#define QOS_OPTIONS (WITH(QOS) | WITH(POLICY))
#define QOS_COLUMNS                                                                                \
    {"POLICY", .key = "qos_policy"},                                                               \
    {                                                                                              \
        "QOS", "effective_qos", .format = CELL_SETTINGS                                            \
    }

/* Turns the option's "a.b=1,c=none" into a merge patch in the body's field, if it is given. */
int settings_option(struct invocation *call, enum option_id id, json_t *body, const char *field);

/* Adds what --qos and --policy say. A NULL body means that json_pack() refused the user's text. */
int qos_options(struct invocation *call, json_t *body);

/* Prints the `io` of a usage. */
void print_io(const json_t *usage);

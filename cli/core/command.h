/* berthctl's commands. Each is one row in the table of its group, such as `volume`. */
#pragma once

#include <errno.h>

#include "cli/core/options.h"
#include "client/client.h"
#include "client/token.h"

#define DEFAULT_API_ADDRESS "127.0.0.1:7420"

/* One run of a command. */
struct invocation {
    const struct command_group *const *groups; /* all of berthctl's, ending with NULL */
    struct command_line *line;
    const char *operand;         /* the NAME or ID, if the command takes one */
    const char *const *operands; /* that and the following ones */
    const char *tenant;          /* not NULL for a command that needs_tenant */
    bool json;
    struct client client; /* unless the command is offline */
    char token[CLIENT_TOKEN_SIZE];
    struct client_error error; /* printed if the command fails, unless it is empty */
};

struct command {
    const char *verb;    /* NULL for the only command of its group */
    const char *operand; /* as the help calls them, in brackets if optional; or NULL */
    const char *summary;
    const char *details; /* or NULL */
    option_set required, optional;
    bool needs_tenant;
    bool offline;     /* needs neither the API nor a token */
    const char *rest; /* what the help calls the arguments after "--", if it takes any */

    /* Returns 0 or more, or a negative errno, which decides the exit code. */
    int (*run)(struct invocation *call);
};

struct command_group {
    const char *name;
    const char *summary;
    const struct command *commands;
    size_t count;
};

#define usage_error(call, ...) client_fail(&(call)->error, -EINVAL, __VA_ARGS__)

static inline bool switch_is_on(const struct invocation *call, enum option_id id)
{
    return options_include(call->line->given, id);
}

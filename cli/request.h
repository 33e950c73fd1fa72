/* The kinds of request that most commands consist of. Each prints a table, or JSON with --json. */
#pragma once

#include "cli/command.h"
#include "cli/table.h"

#define NOT_TEXT "an argument is not UTF-8 text"

int request_list(struct invocation *call, struct client_path path, const struct column *columns);
int request_show(struct invocation *call, struct client_path path, const struct column *columns);

/* Takes over `body`. NULL means that json_pack() refused the user's text. */
int request_change(struct invocation *call, const char *method, struct client_path path,
                   json_t *body, const struct column *columns);

/* Succeeds for a missing object too, but says so, since the name may be mistyped. */
int request_delete(struct invocation *call, struct client_path path);

/* Both parse the value of an option that is on the line. */
int size_option(struct invocation *call, enum option_id id, uint64_t *bytes);
int count_option(struct invocation *call, enum option_id id, uint64_t *count);

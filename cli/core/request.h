/* The kinds of request that most commands consist of. Each prints a table, or JSON with --json. */
#pragma once

#include "cli/core/command.h"
#include "cli/output/table.h"

#define NOT_TEXT "an argument is not UTF-8 text"

/* Prints an object that the API gave, and its warnings. */
void print_reply(const struct invocation *call, const json_t *reply, const struct column *columns);
void print_items(const struct invocation *call, const json_t *items, const struct column *columns);

int request_list(struct invocation *call, struct client_path path, const struct column *columns);
int request_show(struct invocation *call, struct client_path path, const struct column *columns);

/* Takes over `body`. A NULL body means that json_pack() refused the user's text. */
int request_change(struct invocation *call, const char *method, struct client_path path,
                   json_t *body, const struct column *columns);

/* Succeeds for a missing object too, but says so, since the name may be mistyped. */
int request_delete(struct invocation *call, struct client_path path);

/* Sets the body's field to the option's text, if the option is given. */
int text_option(struct invocation *call, enum option_id id, json_t *body, const char *field);

/* For a command that can cover all tenants. Gives the chosen tenant, or NULL for all tenants if
 * none is chosen or --all is given. */
int tenant_or_all(struct invocation *call, const char **tenant);

/* These parse the value of an option that is on the line. */
int size_option(struct invocation *call, enum option_id id, uint64_t *bytes);
int count_option(struct invocation *call, enum option_id id, uint64_t *count);
int duration_option(struct invocation *call, enum option_id id, uint64_t *seconds);

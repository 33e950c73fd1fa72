/* Edits a config file: it sets some keys, and keeps all else as the operator has left it. */
#pragma once

#include "cli/setup/files.h"

struct replacement {
    const char *key;           /* NULL ends a list */
    const char *const *values; /* ends with NULL; if it is empty, the key stays as it is */
    const char *prefix;        /* if set, only the key's values that start with this are replaced */
    bool may_add; /* to a file that has no such value, even if nothing may be replaced */
};

struct config_draft {
    const char *name;
    char text[SETUP_TEXT_SIZE];
};

/* Starts from the file, or from the template if there is none. Fails with -EEXIST if the file has
 * other values for these keys and may not be replaced. */
int config_draft_make(struct config_draft *draft, const struct setup *setup, const char *name,
                      const char *template, const struct replacement *replacements);

/* Has the daemon check the draft. */
int config_draft_check(const struct config_draft *draft, const struct setup *setup,
                       const char *daemon);

/* Checks the draft, and then writes it. A file that it replaces is kept as
 * NAME.old. */
int config_draft_write(const struct config_draft *draft, struct setup *setup, const char *daemon);

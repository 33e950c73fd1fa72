/* The files that `init` and `join` put into the config directory. Each is written whole or not at
 * all, so either command can be repeated after a failure. */
#pragma once

#include "cli/command.h"

/* The files of deploy/config/, and the LVM filter of deploy/host/. */
extern const char template_agent[], template_api[], template_berthctl[], template_blockd[],
    template_lvm[];

enum {
    SETUP_TEXT_SIZE = 64 * 1024
};

struct setup {
    const char *directory;
    bool is_live; /* it is the directory that the units read */
    bool may_replace;
    unsigned written; /* counts the files */
    struct error *error;
};

int setup_begin(struct setup *setup, struct invocation *call);

struct setup_path {
    char text[PATH_MAX];
};

struct setup_path setup_path(const struct setup *setup, const char *name);
bool setup_has(const struct setup *setup, const char *name);
int setup_read(const struct setup *setup, const char *name, char text[SETUP_TEXT_SIZE]);

/* Does nothing if the file has that text already. */
int setup_write(struct setup *setup, const char *name, const char *text, mode_t mode);

/* The values take the place of the template's line for that key. */
struct replacement {
    const char *key;           /* NULL ends a list */
    const char *const *values; /* ends with NULL; if it is empty, the line stays */
};

int setup_render(const struct setup *setup, char text[SETUP_TEXT_SIZE], const char *template,
                 const struct replacement *replacements);

/* Fails with -EEXIST if the file has another text and may not be replaced. */
int setup_check_free(const struct setup *setup, const char *name, const char *text);

/* Has the daemon check it first. A file that it replaces stays as NAME.old. */
int setup_write_config(struct setup *setup, const char *name, const char *text, const char *daemon);

/* Enables and starts the unit, where systemd runs. Returns 1 if it has. */
int setup_start(const struct setup *setup, const char *unit, bool restart);

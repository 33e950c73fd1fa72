/* The files that `init` and `join` put into the config directory. Each is written whole or not at
 * all, so either command can be repeated after a failure. */
#pragma once

#include "cli/core/command.h"

/* The files of deploy/config/, and the LVM filter of deploy/host/. */
extern const char template_agent[], template_api[], template_berthctl[], template_blockd[],
    template_lvm[];

enum {
    SETUP_NAME_SIZE = 64,
    SETUP_TEXT_SIZE = 64 * 1024,
};

struct setup {
    const char *directory;
    bool is_live; /* `directory` is the one that the systemd units read */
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

/* Turns a negative result into an error about that file. */
int setup_explain(const struct setup *setup, int result, const char *action, const char *name);

/* Enables and starts the unit, if systemd is running. Returns 1 if it has done so. */
int setup_start(const struct setup *setup, const char *unit, bool restart);

/* What the libFuzzer targets share. The first byte of an input chooses among a target's parsers. */
#pragma once

#include <assert.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>

#include "common/config/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
    const uint8_t *bytes;
    size_t count;
};

/* Each target has these. The first runs once, in an empty directory of its own. */
void fuzz_set_up(void);
void fuzz_one(unsigned choice, struct input input);

/* Fills up with zeros where the input runs out. Returns how many bytes it had. */
size_t input_take(struct input *input, void *into, size_t count);

/* Copies of exactly the right size, so that ASan sees a read beyond them. */
char *input_text(struct input input);
char *input_copy(struct input input);

/* Writes the input into a file of that name, and returns the name. */
const char *input_file(struct input input, const char *name);

enum {
    ARGUMENTS_MAX = 40
};

/* Cuts the text into lines, for getopt, and returns their count with the program's name. */
int fuzz_arguments(char *text, char *arguments[ARGUMENTS_MAX + 1]);

/* Takes the input for a daemon's command line, and then for its config file. */
void fuzz_settings(const struct program *program, struct input input);

/* Prints text from the API or the command line safely: whatever the locale cannot show as a visible
 * character becomes \xNN. */
#pragma once

#include <stdio.h>

#include "client/client.h"

/* Returns the columns that the text takes. With a NULL stream it only measures. */
int terminal_write(FILE *stream, const char *text);

/* A line of standard output. */
void terminal_line(const char *text);

/* Lines of standard error. */
void terminal_note(const char *format, ...) PRINTF_LIKE(1);
void terminal_plain_note(const char *sentence);
void terminal_error(const struct client_error *error);

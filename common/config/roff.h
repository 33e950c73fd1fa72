/* Writes man pages to standard output. Text is escaped, so that roff takes none of it for a request
 * or for typographic markup. */
#pragma once

/* The title and the NAME section. */
void roff_begin(const char *name, int section, const char *summary);

void roff_paragraph(const char *text);

/* Begins an item of a list. */
void roff_tag(const char *text);

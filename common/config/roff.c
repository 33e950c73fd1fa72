#include "common/config/roff.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <time.h>

#include "common/units.h"

enum {
    /* Breaking here keeps a line of roff, with its escapes, within the 80 bytes that mandoc
     * wants. */
    BREAK_COLUMN = 50,
};

static void write_text(const char *text, int break_column)
{
    for (int column = 0; *text; text++) {
        if (*text == '\n' || (*text == ' ' && column >= break_column)) {
            putchar('\n');
            column = 0;
            continue;
        }
        const char *escape = *text == '-'              ? "\\-"
                             : *text == '\\'           ? "\\e"
                             : *text == '\''           ? "\\(aq"
                             : *text == '`'            ? "\\(ga"
                             : *text == '.' && !column ? "\\&."
                                                       : NULL;
        column += escape ? printf("%s", escape) : printf("%c", *text);
    }
    putchar('\n');
}

void roff_paragraph(const char *text)
{
    write_text(text, BREAK_COLUMN);
}

void roff_tag(const char *text)
{
    fputs(".TP\n.B ", stdout);
    write_text(text, INT_MAX);
}

void roff_begin(const char *name, int section, const char *summary)
{
    /* Packages set this, to make their builds reproducible. */
    const char *epoch = getenv("SOURCE_DATE_EPOCH");
    uint64_t seconds = time(NULL);
    struct tm day;
    char date[16];

    if (epoch)
        parse_count(epoch, 0, UINT32_MAX, &seconds);
    strftime(date, sizeof(date), "%F", gmtime_r(&(time_t){seconds}, &day));
    fputs(".TH ", stdout);
    for (const char *letter = name; *letter; letter++)
        putchar(toupper(*letter));
    printf(" %d %s \"Berth " BERTH_VERSION "\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n", section, date,
           name, summary);
}

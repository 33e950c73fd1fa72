#include "blockd/cpu_list.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/sysinfo.h>

#include "common/macros.h"

static bool read_number(char **text, unsigned long *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtoul(*text, text, 10);
    return true;
}

static bool read_range(char **text, unsigned long *first, unsigned long *last)
{
    if (!read_number(text, first))
        return false;
    *last = *first;
    if (**text != '-')
        return true;
    ++*text;
    return read_number(text, last) && *last >= *first;
}

/* libnuma's parser is too lenient: it takes a range that runs backwards, and reads 010 as octal. */
int cpu_list_parse(const char *text, cpu_set_t *cpus, struct error *error)
{
    unsigned long first, last, count = MIN(get_nprocs_conf(), CPU_SETSIZE);
    char *rest = (char *)text;
    cpu_set_t parsed;

    CPU_ZERO(&parsed);
    do {
        if (!read_range(&rest, &first, &last) || (*rest && *rest != ','))
            return error_set(error, -EINVAL, "'%s' is not a list of CPUs like 2-5,8", text);
        if (last >= count)
            return error_set(error, -EINVAL, "there is no CPU %lu; this machine has 0 to %lu", last,
                             count - 1);
        for (; first <= last; first++)
            CPU_SET(first, &parsed);
    } while (*rest++);
    *cpus = parsed;
    return 0;
}

const char *cpu_list_format(char text[CPU_LIST_SIZE], const cpu_set_t *cpus)
{
    char *end = text;

    *end = '\0';
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        if (!cpu || !CPU_ISSET(cpu - 1, cpus))
            end += sprintf(end, end == text ? "%d" : ",%d", cpu);
        else if (!CPU_ISSET(cpu + 1, cpus))
            end += sprintf(end, "-%d", cpu);
    }
    return text;
}

#include "cli/setup/lvm.h"

#include <string.h>

#include "cli/output/terminal.h"
#include "common/os/process.h"

#define LOCAL_NAME "lvmlocal.conf"

enum lvm_filter lvm_read_filter(void)
{
    char output[4096];
    int status = process_run(LIST("lvmconfig", "devices/global_filter"), output, sizeof(output));

    if (status < 0)
        return LVM_ABSENT;
    if (status > 0)
        return LVM_UNFILTERED;
    /* In LVM's filter the first pattern that matches decides, so the patterns after an accepting
     * one do not count. */
    char *accepting = strstr(output, "\"a");
    if (accepting)
        *accepting = '\0';
    for (const char *const *name = LIST("rnbd", "nbd", "mapper/berth-", "disk/by-id/berth-"); *name;
         name++) {
        char pattern[64];
        snprintf(pattern, sizeof(pattern), "\"r|^/dev/%s|\"", *name);
        if (!strstr(output, pattern))
            return LVM_FILTERED_OTHERWISE;
    }
    return LVM_FILTERED;
}

int lvm_add_filter(struct error *error)
{
    struct setup lvm = {"/etc/lvm", .error = error};
    enum lvm_filter filter = lvm_read_filter();
    char old[SETUP_TEXT_SIZE] = "";
    AUTO(free_text) char *text = NULL;

    if (filter == LVM_FILTERED_OTHERWISE)
        terminal_note("LVM has a filter of its own; " LVM_PATTERNS_HINT);
    if (filter != LVM_UNFILTERED)
        return 0;
    int r = setup_has(&lvm, LOCAL_NAME) ? setup_read(&lvm, LOCAL_NAME, old) : 0;
    if (r < 0 || strstr(old, template_lvm))
        return r;
    if (asprintf(&text, "%s\n%s", old, template_lvm) < 0)
        return error_set(error, -ENOMEM, "out of memory");
    return setup_write(&lvm, LOCAL_NAME, text, 0644);
}

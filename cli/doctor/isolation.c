/* Checks that a compute host does not act on what tenants write to their volumes. */
#include <glob.h>
#include <mntent.h>
#include <string.h>

#include "cli/doctor/checks.h"
#include "cli/setup/lvm.h"

#define RULES_NAME "57-berth.rules"

static void check_udev(struct examination *exam)
{
    AUTO(globfree) glob_t found = {0};

    if (glob("{/etc,/usr/local/lib,/usr/lib,/lib}/udev/rules.d/" RULES_NAME, GLOB_BRACE, NULL,
             &found) == 0)
        report(exam, VERDICT_OK, "udev", NULL, "udev does not probe volumes");
    else
        report(exam, VERDICT_WARNING, "udev",
               "install berth-host, or copy " RULES_NAME " to /etc/udev/rules.d/",
               "udev would act on the UUIDs and labels that tenants write");
}

static void check_lvm(struct examination *exam)
{
    enum lvm_filter filter = lvm_read_filter();

    if (filter == LVM_FILTERED)
        report(exam, VERDICT_OK, "lvm", NULL, "LVM does not see volumes");
    else if (filter != LVM_ABSENT)
        report(exam, VERDICT_WARNING, "lvm",
               filter == LVM_UNFILTERED ? "berthctl join" : LVM_PATTERNS_HINT,
               "LVM's commands would see the volume groups that tenants make");
}

static void check_fstab(struct examination *exam)
{
    FILE *table = setmntent("/etc/fstab", "r");

    for (const struct mntent *entry; table && (entry = getmntent(table));) {
        if (strstr(entry->mnt_fsname, "/berth-vol_") && !hasmntopt(entry, "_netdev"))
            report(exam, VERDICT_FAILURE, "fstab", "add _netdev to its options in /etc/fstab",
                   "the boot would wait for %s before berth-agent has started", entry->mnt_dir);
    }
    if (table)
        endmntent(table);
}

void check_isolation(struct examination *exam)
{
    check_udev(exam);
    check_lvm(exam);
    check_fstab(exam);
}

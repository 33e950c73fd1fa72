/* Checks the kernel and systemd. */
#include <linux/io_uring.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <systemd/sd-daemon.h>

#include "cli/doctor/checks.h"
#include "common/os/process.h"
#include "common/units.h"
#include "host/linux/modprobe.h"
#include "host/linux/sysfs.h"

enum {
    OUTPUT_SIZE = 256
};

void check_module(struct examination *exam, const char *name, enum verdict if_missing,
                  const char *fix)
{
    enum module_state state = module_find(name);

    if (state == MODULE_MISSING)
        report(exam, if_missing, "module", fix, "this kernel has no %s", name);
    else
        report(exam, VERDICT_OK, "module", NULL, "%s is %s", name,
               state == MODULE_LOADED ? "loaded" : "installed");
}

static bool show_property(const char *unit, const char *name, char *value, size_t size)
{
    return process_run(LIST("systemctl", "show", "--value", "--property", name, unit), value,
                       size) == 0;
}

bool read_unit_property(const char *unit, const char *name, char *value, size_t size)
{
    return sd_booted() > 0 && show_property(unit, "LoadState", value, size) &&
           strcmp(value, "loaded") == 0 && show_property(unit, name, value, size);
}

void check_unit(struct examination *exam, const char *unit)
{
    char state[OUTPUT_SIZE], fix[OUTPUT_SIZE];

    if (strcmp(exam->directory, CONFIG_DIRECTORY) != 0 ||
        !read_unit_property(unit, "ActiveState", state, sizeof(state)))
        return;
    bool is_active = strcmp(state, "active") == 0;
    snprintf(fix, sizeof(fix), "read `journalctl -u %s`, and run `systemctl restart %s`", unit,
             unit);
    report(exam, is_active ? VERDICT_OK : VERDICT_FAILURE, "service", is_active ? NULL : fix,
           "%s is %s", unit, state);
}

void check_memlock(struct examination *exam)
{
    char text[OUTPUT_SIZE];
    bool is_unit = read_unit_property("berth-blockd", "LimitMEMLOCK", text, sizeof(text));
    struct rlimit limit = {.rlim_max = RLIM_INFINITY};
    uint64_t bytes;

    if (!is_unit)
        getrlimit(RLIMIT_MEMLOCK, &limit);
    else if (parse_count(text, 0, INT64_MAX, &bytes) == 0)
        limit.rlim_max = bytes;
    const char *whose = is_unit ? "berth-blockd" : "a program started from here";
    if (limit.rlim_max == RLIM_INFINITY)
        report(exam, VERDICT_OK, "memlock", NULL, "%s may pin any amount of memory", whose);
    else
        report(exam, VERDICT_WARNING, "memlock",
               is_unit ? "set LimitMEMLOCK=infinity with `systemctl edit berth-blockd`"
                       : "run berth-blockd by its systemd unit, or after `ulimit -l unlimited`",
               "%s may pin only %s, and an RDMA path takes 16.5 MiB by default", whose,
               format_size(text, limit.rlim_max));
}

void check_io_uring(struct examination *exam)
{
    AUTO(close_fd) int ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
    char mode[OUTPUT_SIZE];

    if (ring < 0)
        report(
            exam, VERDICT_FAILURE, "io_uring",
            "run Linux 5.15 or later, with kernel.io_uring_disabled=0 in /etc/sysctl.d/, and in no "
            "container that filters it out",
            "io_uring cannot be set up: %m");
    else if (sysfs_read("/proc/sys/kernel", "io_uring_disabled", mode, sizeof(mode)) == 0 &&
             *mode == '1')
        report(exam, VERDICT_WARNING, "io_uring",
               "set kernel.io_uring_group to the ID of the group berth-blockd, in /etc/sysctl.d/",
               "only root and one group may use io_uring");
    else
        report(exam, VERDICT_OK, "io_uring", NULL, "io_uring works");
}

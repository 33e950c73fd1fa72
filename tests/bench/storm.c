/* How soon 200 sessions of 65 queue pairs on two paths are back, when all reconnect at once and
 * each command for a queue pair takes 1 ms.
 * Usage: reconnect-storm [virtual]    (virtual time takes seconds, but leaves out the CPU's time)
 */
#include "tests/storm/storm.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"

#define TARGET 1.3
/* Half of WatchdogSec= in the node's unit. From then on the watchdog calls a thread stuck. */
#define STUCK_SECONDS 15

static bool measure(const char *name, enum storm_cause cause, bool is_virtual)
{
    const struct storm storm = {.cause = cause,
                                .sessions = 200,
                                .connections = 65,
                                .command_ns = NS_PER_MS,
                                .is_virtual = is_virtual,
                                .limit_seconds = 600};
    const struct storm_report report = storm_run(&storm);
    double commands = (double)(report.commands * storm.command_ns) / NS_PER_SECOND;

    printf("%s: %u of %u paths are back after %.1f s, %.3f times the %.1f s of commands\n", name,
           report.paths_back, report.paths, report.all_back, report.all_back / commands, commands);
    printf("  the first after %.1f s, and half after %.1f s; none was overtaken by more than %u\n",
           report.first_back, report.half_back, report.most_overtaken);
    printf("  second tries: %u; a client's longest wait: %.1f s; the watchdog's: %.2f s\n",
           report.second_tries, report.longest_wait, report.longest_knock);
    printf("  old queue pairs left after %.1f s: %u\n", report.settled, report.spare_queue_pairs);
    fflush(stdout);
    return report.paths_back == report.paths && report.all_back <= TARGET * commands &&
           !report.second_tries && report.longest_knock < STUCK_SECONDS;
}

int main(int argc, char **argv)
{
    bool is_virtual = argc > 1 && strcmp(argv[1], "virtual") == 0;
    bool is_met = measure("After a restart", STORM_RESTART, is_virtual);

    is_met &= measure("After all have disconnected", STORM_DISCONNECT, is_virtual);
    is_met &= measure("After an outage of the network", STORM_OUTAGE, is_virtual);
    printf("The target of at most %.1f times, with no second try, is %s.\n", TARGET,
           is_met ? "met" : "MISSED");
    return !is_met;
}

/* How soon all sessions are back, when they reconnect at once and each command for a queue pair
 * takes 1 ms. Each session has two paths.
 * Usage: reconnect-storm real|virtual SESSIONS QUEUE_PAIRS_PER_PATH
 * Virtual time takes only seconds, but leaves out the time that the server's CPU takes. */
#include "tests/storm/storm.h"

#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/units.h"

#define TARGET 1.3
/* Half of WatchdogSec= in the node's unit. From then on the watchdog calls a thread stuck. */
#define STUCK_SECONDS 15

static bool measure(const char *name, enum storm_cause cause, struct storm storm)
{
    storm.cause = cause;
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
    uint64_t sessions, connections;

    if (argc != 4 || parse_count(argv[2], 1, 10000, &sessions) < 0 ||
        parse_count(argv[3], 2, 1025, &connections) < 0) {
        fputs("Usage: reconnect-storm real|virtual SESSIONS QUEUE_PAIRS_PER_PATH\n", stderr);
        return 2;
    }
    const struct storm storm = {
        .sessions = sessions,
        .connections = connections,
        .command_ns = NS_PER_MS,
        .is_virtual = strcmp(argv[1], "virtual") == 0,
        .limit_seconds = MAX(600, sessions * connections / 25),
    };
    bool is_met = measure("After a restart", STORM_RESTART, storm);

    is_met &= measure("After all have disconnected", STORM_DISCONNECT, storm);
    is_met &= measure("After an outage of the network", STORM_OUTAGE, storm);
    printf("The target of at most %.1f times, with no second try, is %s.\n", TARGET,
           is_met ? "met" : "MISSED");
    return !is_met;
}

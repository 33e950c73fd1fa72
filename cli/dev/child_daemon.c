#include "cli/dev/child_daemon.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/os/process.h"

enum {
    STOP_POLL_MS = 100,
    KILL_SECONDS = 10,
    EXIT_NOT_STARTED = 127,
};

static sigset_t held_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGCHLD);
    return signals;
}

void child_daemon_hold_signals(void)
{
    sigset_t signals = held_signals();

    sigprocmask(SIG_BLOCK, &signals, NULL);
    /* Our parent may have set these signals to be ignored, which our children would inherit. */
    signal(SIGCHLD, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
}

bool child_daemon_pause(unsigned ms)
{
    struct timespec timeout = timespec_from_ms(ms);
    sigset_t signals = held_signals();
    int number = sigtimedwait(&signals, NULL, &timeout);

    return number == SIGINT || number == SIGTERM;
}

static _Noreturn void become(const char *program, const char *const *arguments, pid_t parent)
{
    sigset_t signals = held_signals();

    /* In a process group of its own, the child does not get the terminal's Ctrl-C, so we choose the
     * order in which the daemons stop. */
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent)
        execvp(program, (char *const *)arguments);
    log_error("cannot run %s: %m; it must be beside berthctl or on PATH", program);
    _exit(EXIT_NOT_STARTED);
}

int child_daemon_start(struct child_daemon *daemon, const char *const *arguments,
                       struct error *error)
{
    char path[PATH_MAX];
    const char *program = process_find_sibling(path, daemon->name);
    pid_t parent = getpid(), child = fork();

    if (child < 0)
        return error_set(error, -ECHILD, "cannot start %s: %m", daemon->name);
    if (child == 0)
        become(program, arguments, parent);
    daemon->pid = child;
    return 0;
}

bool child_daemon_reap(struct child_daemon *daemon)
{
    if (!daemon->pid || waitpid(daemon->pid, &daemon->status, WNOHANG) != daemon->pid)
        return false;
    daemon->pid = 0;
    return true;
}

static bool ends_on(struct child_daemon *daemon, int signal_number, unsigned seconds)
{
    uint64_t deadline_ms = monotonic_ms() + seconds * UINT64_C(1000);

    kill(daemon->pid, signal_number);
    while (!child_daemon_reap(daemon)) {
        if (monotonic_ms() >= deadline_ms)
            return false;
        child_daemon_pause(STOP_POLL_MS);
    }
    return true;
}

int child_daemon_stop(struct child_daemon *daemon, struct error *error)
{
    if (!daemon->pid)
        return 0;
    if (!ends_on(daemon, SIGTERM, CHILD_DAEMON_STOP_SECONDS)) {
        bool killed = ends_on(daemon, SIGKILL, KILL_SECONDS);
        return error_set(error, -ECHILD, "%s did not stop within %d s, and %s", daemon->name,
                         CHILD_DAEMON_STOP_SECONDS,
                         killed ? "was killed" : "is stuck in the kernel");
    }
    /* Death by SIGTERM is fine: a daemon that is still starting has no handler for it yet. */
    if (daemon->status == 0 || (WIFSIGNALED(daemon->status) && WTERMSIG(daemon->status) == SIGTERM))
        return 0;
    return child_daemon_explain_end(daemon, error);
}

int child_daemon_explain_end(const struct child_daemon *daemon, struct error *error)
{
    if (WIFSIGNALED(daemon->status))
        return error_set(error, -ECHILD, "%s was ended by signal %d (%s)", daemon->name,
                         WTERMSIG(daemon->status), strsignal(WTERMSIG(daemon->status)));
    return error_set(error, -ECHILD, "%s exited with status %d", daemon->name,
                     WEXITSTATUS(daemon->status));
}

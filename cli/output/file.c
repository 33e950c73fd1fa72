#include "cli/output/file.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "common/atomic_file.h"
#include "common/os/signals.h"

static struct {
    const char *path;
    bool may_replace;
    struct atomic_file file;
} output;

static void abandon_and_end(int number)
{
    atomic_file_abandon(&output.file);
    raise(number);
}

static void catch_signals(void)
{
    catch_ending_signals(abandon_and_end);
    signal(SIGXFSZ, SIG_IGN);
}

int output_file_explain(int result, struct error *error)
{
    return result < 0 ? error_set(error, result == -EEXIST ? -EEXIST : -EIO, "cannot write %s: %s",
                                  output.path, strerror(-result))
                      : result;
}

int output_file_begin(const char *path, bool may_replace, struct error *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;

    if (strcmp(path, "-") == 0 || (exists && !S_ISREG(status.st_mode)))
        return error_set(error, -EINVAL, "the result goes into a regular file, which '%s' is not",
                         path);
    if (exists && !may_replace)
        return error_set(error, -EEXIST, "%s exists; --force replaces it", path);
    output.path = path;
    output.may_replace = may_replace;
    catch_signals();
    return output_file_explain(atomic_file_begin(&output.file, path), error);
}

const char *output_file_partial_path(void)
{
    return output.file.partial_path;
}

int output_file_end(int fd, int result, struct error *error)
{
    if (result >= 0)
        result =
            output_file_explain(atomic_file_finish(&output.file, fd, output.may_replace), error);
    if (result < 0)
        atomic_file_abandon(&output.file);
    return result;
}

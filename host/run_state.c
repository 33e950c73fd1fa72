#include "host/run_state.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "host/patience.h"

#define LOCK_PATH "/run/berth-host/lock"
#define NOTE_DIRECTORY "/run/berth-host/mapped"

enum {
    LOCK_POLL_MS = 50
};

int run_state_lock(unsigned seconds, struct error *error)
{
    struct patience patience = patience_for(seconds, LOCK_POLL_MS);
    int r = make_directories(NOTE_DIRECTORY, 0700);

    if (r == 0) {
        do
            r = lock_file(LOCK_PATH);
        while (r == -EWOULDBLOCK && patience_wait(&patience));
    }
    if (r == -EWOULDBLOCK)
        return error_set(error, -EBUSY, "another map or unmap still holds " LOCK_PATH);
    return r < 0 ? error_set(error, -EIO, "cannot lock " LOCK_PATH ": %s", strerror(-r)) : r;
}

static int note_path(char path[PATH_MAX], const char *device_path)
{
    return strchr(device_path, '/') ? -EINVAL : path_join(path, NOTE_DIRECTORY, device_path);
}

int run_state_remember(const char *device_path, const char *label, struct error *error)
{
    char path[PATH_MAX];
    int r = note_path(path, device_path);

    if (r == 0)
        r = write_private_file(path, label, strlen(label));
    if (r < 0)
        return error_set(error, -EIO, "cannot write to " NOTE_DIRECTORY ": %s", strerror(-r));
    return 0;
}

void run_state_forget(const char *device_path)
{
    char path[PATH_MAX];

    if (note_path(path, device_path) == 0)
        unlink(path);
}

static bool has_label(const char *device_path, const char *label)
{
    char path[PATH_MAX], text[RUN_STATE_LABEL_SIZE];

    return note_path(path, device_path) == 0 && read_small_file(path, text, sizeof(text)) >= 0 &&
           strcmp(text, label) == 0;
}

int run_state_recall(const char *label, char device_path[NAME_MAX + 1])
{
    DIR *notes = opendir(NOTE_DIRECTORY);
    const struct dirent *entry;

    if (!notes)
        return 0;
    while ((entry = readdir(notes)) && !has_label(entry->d_name, label))
        continue;
    if (entry)
        snprintf(device_path, NAME_MAX + 1, "%s", entry->d_name);
    closedir(notes);
    return entry != NULL;
}

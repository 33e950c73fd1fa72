#include "cli/image/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "cli/image/qcow.h"
#include "client/client.h"
#include "common/os/process.h"

enum {
    FIRST_SPARE_FD = 10, /* libnbd gives qemu-nbd its socket as 3 */
    CHECK_FOUND_ERRORS = 2,
    CHECK_FOUND_LEAKS = 3,
    CHECK_UNSUPPORTED = 63,
};

#define VMDK_NO_PARENT UINT32_MAX

struct inspection {
    struct qemu_image *image;
    char *specification; /* what qemu takes in place of a file's name */
    json_t *answer;      /* the last object that qemu-img has printed */
    uint64_t data_end;   /* where data ends in the file, according to `qemu-img map` */
    char error_output[512];
    struct error *error;
};

static void inspection_done(struct inspection *inspection)
{
    free(inspection->specification);
    json_decref(inspection->answer);
}

static char *specify(const struct qemu_image *image, int fd)
{
    const char *driver = image->format->driver;
    /* qemu would otherwise cut some VHDs down to their cylinders, heads and sectors. */
    bool is_vhd = strcmp(driver, "vpc") == 0;
    char *text;

    if (asprintf(&text,
                 "json:{\"driver\":\"%s\",\"backing\":null,%s"
                 "\"file\":{\"driver\":\"%s\",\"filename\":\"/proc/self/fd/%d\"}}",
                 driver, is_vhd ? "\"force_size_calc\":\"current_size\"," : "",
                 image->is_device ? "host_device" : "file", fd) < 0)
        return NULL;
    return text;
}

/* Parses one object at a time, since the map of a large image lists millions. */
static void read_objects(FILE *output, void *context)
{
    struct inspection *inspection = context;

    for (int next; (next = getc(output)) != EOF;) {
        if (next != '{')
            continue;
        ungetc(next, output);
        json_decref(inspection->answer);
        json_t *object = inspection->answer = json_loadf(output, JSON_DISABLE_EOF_CHECK, NULL);
        if (json_is_true(json_object_get(object, "data")) && json_object_get(object, "offset"))
            inspection->data_end = MAX(inspection->data_end,
                                       json_count(object, "offset") + json_count(object, "length"));
        if (ferror(output))
            return;
    }
}

/* Runs qemu-img, and returns its exit status or a negative errno. */
static int run_qemu_img(struct inspection *inspection, const char *command)
{
    json_decref(inspection->answer);
    inspection->answer = NULL;
    return process_read(LIST("qemu-img", command, "--output=json", inspection->specification),
                        read_objects, inspection, inspection->error_output,
                        sizeof(inspection->error_output));
}

static int refuse(const struct inspection *inspection, const char *cause)
{
    const struct qemu_image *image = inspection->image;

    return error_set(inspection->error, -EINVAL, "%s looks like %s, but %s%s", image->name,
                     image->format->name, cause,
                     image->has_suffix
                         ? ""
                         : "; pass --raw only if it is a raw disk whose guest wrote that header");
}

/* The first line of qemu's message has the cause. It may begin by repeating the specification,
 * which is cut off. */
static const char *cause_in(char *error_output)
{
    const char *said = error_output;

    error_output[strcspn(error_output, "\n")] = '\0';
    for (const char *const *start = LIST("qemu-img: ", "}}': "); *start; start++) {
        const char *found = strstr(said, *start);
        if (found)
            said = found + strlen(*start);
    }
    return said;
}

static int explain(struct inspection *inspection, int status)
{
    const struct qemu_image *image = inspection->image;
    struct error cause;

    if (status == -ENOENT)
        return error_set(inspection->error, -ENOTSUP,
                         "%s looks like %s, and reading that needs qemu-img; install qemu-utils",
                         image->name, image->format->name);
    if (status < 0)
        return error_set(
            inspection->error, -EIO, "qemu-img failed on %s: %s", image->name,
            status == -EINTR
                ? "it was killed or has crashed, perhaps on an image that is damaged or cut short"
                : strerror(-status));
    error_format(&cause, "qemu-img cannot read it (%s), so it may be damaged or cut short",
                 cause_in(inspection->error_output));
    return refuse(inspection, cause.text);
}

static bool has_parent(const json_t *info)
{
    const json_t *details = json_object_get(json_object_get(info, "format-specific"), "data");
    const json_t *parent = json_object_get(details, "parent-cid");

    return json_object_get(info, "backing-filename") ||
           (parent && json_integer_value(parent) != VMDK_NO_PARENT);
}

static int check_header(struct inspection *inspection)
{
    int status = run_qemu_img(inspection, "info");

    if (status != 0)
        return explain(inspection, status);
    if (has_parent(inspection->answer))
        return refuse(inspection, "it has a backing file, which import never follows; if you "
                                  "trust it, make one file of it with `qemu-img convert`");
    if (json_is_true(json_object_get(inspection->answer, "encrypted")))
        return refuse(inspection, "it is encrypted; decrypt it with `qemu-img convert`");
    return json_count(inspection->answer, "virtual-size") ? 0
                                                          : refuse(inspection, "its disk is empty");
}

static int check_tables(struct inspection *inspection)
{
    int status = run_qemu_img(inspection, "check");

    if (status == CHECK_FOUND_ERRORS)
        return refuse(inspection, "it is damaged or cut short, as `qemu-img check` shows");
    if (status != 0 && status != CHECK_FOUND_LEAKS && status != CHECK_UNSUPPORTED)
        return explain(inspection, status);
    inspection->image->used_bytes = json_count(inspection->answer, "image-end-offset");
    return 0;
}

/* qemu reads zeros beyond the end of a file, and few of its own checks notice that a file is cut
 * short. */
static int check_length(struct inspection *inspection)
{
    const struct qemu_image *image = inspection->image;
    bool is_qcow = strncmp(image->format->driver, "qcow", strlen("qcow")) == 0;
    uint64_t qcow_end = 0;
    int r = run_qemu_img(inspection, "map");

    if (r != 0)
        return explain(inspection, r);
    if (is_qcow && (r = qcow_find_end(image->fd, &qcow_end)) < 0)
        return error_set(inspection->error, -EIO, "cannot read %s: %s", image->name, strerror(-r));
    if (MAX(inspection->data_end, qcow_end) > image->file_bytes)
        return refuse(inspection, "it is cut short");
    return 0;
}

static int serve(const struct inspection *inspection, struct nbd_handle **handle)
{
    char *arguments[] = {"qemu-nbd", "--read-only", inspection->specification, NULL};

    *handle = nbd_create();
    if (!*handle || nbd_add_meta_context(*handle, LIBNBD_CONTEXT_BASE_ALLOCATION) < 0 ||
        nbd_connect_systemd_socket_activation(*handle, arguments) < 0)
        return error_set(inspection->error, -EIO, "qemu-nbd does not serve %s: %s",
                         inspection->image->name, nbd_get_error());
    return 0;
}

int qemu_open(struct qemu_image *image, struct nbd_handle **handle, struct error *error)
{
    AUTO(close_fd) int inherited = fcntl(image->fd, F_DUPFD, FIRST_SPARE_FD);
    AUTO(inspection_done) struct inspection inspection = {image, .error = error};

    if (inherited < 0 || !(inspection.specification = specify(image, inherited)))
        return error_set(error, -EIO, "cannot pass %s to qemu-img: %m", image->name);
    return check_header(&inspection)  ?: check_tables(&inspection)
           ?: check_length(&inspection) ?: serve(&inspection, handle);
}

/* Checks the release of rdma-core, whose providers drive the node's cards. */
#include <dlfcn.h>
#include <link.h>

#include "cli/doctor/checks.h"
#include "common/text.h"

#define LIBRARY "libibverbs.so.1"

enum {
    BROADCOM_INVALIDATES = 47, /* before, its provider refuses IBV_WR_SEND_WITH_INV */
    BROADCOM_IS_SOUND = 50,    /* before, a request with no SGE takes the length of the last one */
};

/* The library has no call for this, but its file is libibverbs.so.1.ABI.RELEASE.PATCH. Returns 0 if
 * the file has another name. */
static unsigned find_release(void)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    char path[PATH_MAX] = "";
    struct link_map *loaded;

    if (!library)
        return 0;
    bool is_found = dlinfo(library, RTLD_DI_LINKMAP, &loaded) == 0 &&
                    realpath(loaded->l_name, path) && text_starts_with(basename(path), LIBRARY ".");
    dlclose(library);
    const char *dot = is_found ? strchr(basename(path) + strlen(LIBRARY "."), '.') : NULL;
    return dot ? strtoul(dot + 1, NULL, 10) : 0;
}

static void check_broadcom(struct examination *exam, const struct port *port, unsigned release)
{
    if (release < BROADCOM_INVALIDATES)
        report(exam, VERDICT_WARNING, "rdma-core",
               "install rdma-core 50 or later, as Debian 13 has, and restart berth-blockd",
               "with rdma-core %u, Broadcom's %s serves RNBD only with fused reads", release,
               port->name);
    else if (release < BROADCOM_IS_SOUND)
        report(exam, VERDICT_OK, "rdma-core", NULL,
               "rdma-core %u sends wrong lengths on Broadcom's %s, which the node works around",
               release, port->name);
}

void check_rdma_core(struct examination *exam, const struct ports *ports)
{
    unsigned release = find_release();

    if (!release) {
        report(exam, VERDICT_OK, "rdma-core", NULL,
               "the name of libibverbs does not tell its release, so that is not checked");
        return;
    }
    report(exam, VERDICT_OK, "rdma-core", NULL, "libibverbs is from rdma-core %u", release);
    for_each_port (port, *ports) {
        if (port->is_up && port->vendor == VENDOR_BROADCOM)
            check_broadcom(exam, port, release);
    }
}

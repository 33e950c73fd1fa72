#include "blockd/store/ceph/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

#include "common/macros.h"

struct ceph_library ceph;

#define CEPH_SLOT(name) {#name, (void **)&ceph.name},

int ceph_library_load(struct error *error)
{
    static const struct {
        const char *name;
        void **function;
    } slots[] = {CEPH_FUNCTIONS(CEPH_SLOT)};
    static void *library; /* loading librbd also loads librados */

    if (library)
        return 0;
    library = dlopen("librbd.so.1", RTLD_NOW);
    if (!library)
        return error_set(error, -ENOENT, "it needs librbd; install librbd1 (%s)", dlerror());
    for (size_t i = 0; i < ARRAY_COUNT(slots); i++) {
        *slots[i].function = dlsym(library, slots[i].name);
        if (!*slots[i].function)
            return error_set(error, -ENOTSUP, "this librbd lacks %s; it has to be Ceph 16 or later",
                             slots[i].name);
    }
    return 0;
}

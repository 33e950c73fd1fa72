/* Maps an attachment over chosen network paths, and shows what each of them carries. */
#pragma once

#include "host/drivers/driver.h"

enum {
    PATHS_MAX = 16,
    PATH_TEXT_SIZE = 128,
};

/* A path that the API offers. */
struct offered_path {
    char address[PATH_TEXT_SIZE]; /* the node's, with no credential */
    bool is_down;                 /* the node says that it does not listen there */
};

/* A path that the kernel has. A text is empty if the kernel does not tell. */
struct kernel_path {
    char addresses[PATH_TEXT_SIZE]; /* in the kernel's notation */
    char rdma_port[PATH_TEXT_SIZE]; /* on this host, such as "mlx5_0/1" */
    bool is_connected, has_tls;
    uint64_t connection;                /* changes when the path connects anew */
    uint64_t read_bytes, written_bytes; /* they may include headers */
};

struct path_operations {
    /* Returns how many paths there are. */
    unsigned (*list)(const struct attachment *attachment, struct offered_path paths[PATHS_MAX]);
    /* Edits the attachment, so that a new session gets only the paths whose places in that list are
     * bits of `chosen`. Optional for a driver that lists only one. */
    int (*choose)(struct attachment *attachment, unsigned chosen);
    /* Returns how many paths the device has. Its session must have no other device. */
    unsigned (*observe)(const struct device *device, struct kernel_path paths[PATHS_MAX]);
    /* Fails the IO that is under way, in such a session. Only for a driver whose unmap would wait
     * for that IO without a limit. */
    void (*abandon)(const struct device *device);
};

extern const struct path_operations nbd_path_operations, nvme_path_operations, rnbd_path_operations;

/* What `berthctl doctor` looks at. No check changes anything. */
#pragma once

#include "cli/core/command.h"
#include "cli/doctor/ports.h"
#include "cli/setup/pool_setting.h"
#include "common/config/ini.h"
#include "common/net/endpoint.h"
#include "host/linux/traffic_class.h"

enum verdict {
    VERDICT_OK,
    VERDICT_WARNING, /* it works, but slowly, riskily or only in part */
    VERDICT_FAILURE,
};

struct examination {
    struct invocation *call;
    const char *directory; /* of the config files */
    json_t *findings;
    bool has_failed;
};

/* `fix` is NULL only with VERDICT_OK. */
void report(struct examination *exam, enum verdict verdict, const char *check, const char *fix,
            const char *format, ...) PRINTF_LIKE(5);

/* rdma.c. `if_absent` is the verdict on a machine that has no RDMA device. */
bool has_rdma_device(void);
void check_rdma(struct examination *exam, enum verdict if_absent);
void check_rdma_listeners(struct examination *exam, const json_t *listeners);

/* Takes a listener's setting, and gives its address without the options. */
bool read_listener(const char *setting, char address[CONFIG_LINE_MAX_BYTES],
                   union endpoint *endpoint);

/* cards.c. Takes the path of blockd.conf. */
void check_cards(struct examination *exam, const char *config_path);

/* fabric.c. Each JSON object has the values of a config file, as an array under each key. */
void check_fabric_of_node(struct examination *exam, const json_t *config);
void check_fabric_of_host(struct examination *exam, json_t *configs); /* by file name */

/* mtu.c */
void check_mtus(struct examination *exam, const struct ports *ports);

/* pfc.c. A class that is not set is not known here. `config` names the file that would set it. */
void check_pfc(struct examination *exam, const struct port *port, struct traffic_class class,
               const char *config);

/* rdma_core.c */
void check_rdma_core(struct examination *exam, const struct ports *ports);

/* nvme.c. `listeners` has the values of `nvme_tcp` in blockd.conf, or is NULL. */
void check_nvme_of_host(struct examination *exam);
void check_nvme_tcp_listeners(struct examination *exam, const json_t *listeners);

/* system.c */
void check_module(struct examination *exam, const char *name, enum verdict if_missing,
                  const char *fix);
void check_memlock(struct examination *exam);
void check_io_uring(struct examination *exam);
void check_unit(struct examination *exam, const char *unit);

/* Returns false if systemd does not run, or has no such unit. */
bool read_unit_property(const char *unit, const char *name, char *value, size_t size);

/* pool.c */
#define CHOOSE_ANOTHER_POOL                                                                        \
    "put the pool outside /home, /root, /usr, /etc, /boot, /tmp and /var/tmp"
#define MOVE_POOL "stop berth-blockd, move the pool's files to that, and mount it in their place"

/* Whether the sandbox of berth-blockd's unit keeps it from writing to the directory. */
bool is_closed_to_node(const char *directory);

/* Takes the value of a `pool` key. */
void check_pool(struct examination *exam, const char *setting);

/* Turns O_DIRECT on for the file, if it has that. */
bool has_direct_io(int fd);

/* disk_pool.c */
#define OPEN_DIRECTORIES "let that user enter each directory above it"

void check_disk_pool_setting(struct examination *exam, const struct pool_setting *pool);

/* api.c */
void check_api_of_server(struct examination *exam);
void check_api_of_host(struct examination *exam);

/* isolation.c */
void check_isolation(struct examination *exam);

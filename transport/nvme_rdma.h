/* NVMe over RDMA: an implementation of nvme_queue.h inside the server of rtrs.h. It shares that
 * server's thread, pollers, sessions and budget for unauthenticated peers. In an admission,
 * `transport_session` is a struct rtrs_session.
 *
 * The server learns which session a queue belongs to only from its Connect command, so it sets up
 * each queue as a separate path, with its own protection domain. The host gets no key to any of the
 * server's memory, except on iWARP, where it learns the key to its own queue's buffers. */
#pragma once

#include "transport/nvme_queue.h"
#include "transport/rtrs.h"

/* Like rtrs_address_parse() and rtrs_address_format(), but for IP addresses only, with NVMe's
 * default port, and written without "ip:". */
int nvme_address_parse(const char *text, struct rtrs_address *address);
const char *nvme_address_format(char text[RTRS_ADDRESS_TEXT_SIZE],
                                const struct rtrs_address *address);

/* The same address and port. A GID comes out as the IPv6 address with the same bits. */
union endpoint address_as_endpoint(const struct rtrs_address *address);

/* Call it before nvme_rdma_listen(). */
void nvme_rdma_configure(struct rtrs_server *server, const struct nvme_config *config);

/* Like rtrs_server_listen() if it `binds`, and otherwise like rtrs_server_listen_later(). */
int nvme_rdma_listen(struct rtrs_server *server, const struct rtrs_address *address, bool binds);

/* What that many controllers take, with a total of `io_queues` between them. */
struct rtrs_resources nvme_rdma_resources(uint32_t queue_depth, uint32_t max_io_bytes,
                                          unsigned controllers, unsigned io_queues);

/* The RNBD front end: turns a session's RTRS requests into IO on its attachments. */
#pragma once

#include "blockd/attachment.h"
#include "transport/rtrs.h"

/* The state of one request, which the transport keeps beside each chunk. */
struct rnbd_request_state {
    struct io io;
    struct rtrs_request *request;
};

/* The transport's `request` callback, with a struct session as `user`. */
void rnbd_handle_request(void *user, struct rtrs_request *request, const void *message,
                         size_t message_bytes);

/* The transport's `abandoned` callback. */
void rnbd_abandon_request(struct rtrs_request *request);

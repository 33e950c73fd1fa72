#pragma once

/* Chooses among an attachment's devices by the IDs of Berth's sessions. Each may be NULL. */
struct session_filter {
    const char *in_session, *not_in_session;
};

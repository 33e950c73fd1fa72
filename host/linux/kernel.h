/* The running kernel. */
#pragma once

/* Such as "6.12.9-amd64". */
const char *running_kernel_release(void);

#define KERNEL_SERIES(major, minor) ((major)*1000 + (minor))

/* Gives a KERNEL_SERIES(), or 0 if the release has none. */
unsigned long kernel_series_of(const char *release);

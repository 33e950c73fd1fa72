/* /run/mount/utab, where mount(8) keeps the flags that the kernel does not take. systemd reads
 * _netdev there, and at a shutdown then unmounts the filesystem before it stops the network. */
#pragma once

/* Marks the topmost mount at the resolved path as _netdev, unless it is marked already. A failure
 * is only logged, since the mount works without the mark. */
void utab_remember(const char *path);

void utab_forget(const char *path);

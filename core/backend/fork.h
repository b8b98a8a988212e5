/* Drivers in a forked child. A driver's threads and its link to the device stay in the parent. */
#ifndef MIAI_BACKEND_FORK_H
#define MIAI_BACKEND_FORK_H

#include <miai/backend.h>

/* Records that the named backend's driver runs in this process. Fails if it was started before a fork, in the parent.
 */
miai_status fork_claim_driver(const char *backend_name, miai_error *error);

/* Replaces a table's slots so that no call reaches the plugin: work fails with an explanation, and nothing is freed. */
void fork_disable_backend(miai_backend *table);

/* Fails if the table is disabled and has supplied memory, which a child may lack, or share with its parent. */
miai_status fork_check_buffers(const miai_backend *table, miai_error *error);

#endif

/* Moving the pages of a block from system_allocate out of memory. Each call acts on the whole pages of its range. */
#ifndef MIAI_BASE_OS_PAGES_H
#define MIAI_BASE_OS_PAGES_H

#include <miai/types.h>

size_t system_page_bytes(void);

/*
 * Copies the bytes to a file that has no name, and maps that in their place. Other threads may read them meanwhile.
 * The file is in $TMPDIR, or else in /var/tmp. Returns NULL, or else the reason why the pages stay in memory.
 */
const char *system_page_out(const void *memory, size_t bytes);

/* Puts zeroed memory in the place of such files. A block must not be freed unless this has succeeded. */
bool system_unmap_files(void *memory, size_t bytes);

/* For a block whose parts are discarded one by one: stops the system from refilling the gaps to make huge pages. */
void system_keep_gaps(void *memory, size_t bytes);

#endif

/*
 * Bytes whose memory can be given back, as they can be read from their file again. They keep their address, and
 * touching it while they are away is a fault. Every function is thread-safe, and does nothing for any other blob.
 */
#ifndef MIAI_BASE_RELOAD_H
#define MIAI_BASE_RELOAD_H

#include "core/base/blob.h"
#include "core/base/system.h"

typedef struct reloader reloader;

/* Decodes the file, and passes all that it finds to reloader_offer. */
typedef miai_status (*reload_fn)(reloader *loader, blob *file, miai_error *error);

/* Takes over `file`, also on failure, which gives NULL. It lasts until it is released and all of its blobs are gone. */
reloader *reloader_new(system_file file, reload_fn reload);
void reloader_release(reloader *loader);

/* Takes on a blob from blob_new_pages that no other thread has yet. `id` is a hash of its content. */
bool reloader_adopt(reloader *loader, blob *bytes, uint64_t id);
void reloader_offer(reloader *loader, uint64_t id, const void *data, size_t size);

/* For blob_release. */
void reloader_forget(blob *bytes);

/* While there is a hold, the bytes are not given back. */
void blob_hold(blob *bytes);
void blob_unhold(blob *bytes);

/* Makes held bytes readable. If they are away, this brings back all of the file's blobs. */
miai_status blob_reload(blob *bytes, miai_error *error);

/* Gives the memory back, unless there is a hold. */
void blob_shed(blob *bytes);

#endif

/* For test_kit.py: the example backend's table as another version of backend.h would have it. -DTABLE picks which. */
#include <miai/backend.h>
#include <string.h>

#ifndef TABLE
#define TABLE SHORTER
#endif

enum {
    SHORTER,
    LONGER,
    OLDER_MAJOR,
    NEWER_MAJOR
};

const miai_backend *example_entry(void);

const miai_backend *miai_backend_entry(void) {
    static struct {
        miai_backend known;
        void *later[8];
    } table;
    /* All that follows `run_node` is garbage, which crashes if it is called. */
    memset(&table, 0xa5, sizeof table);
    size_t shorter = offsetof(miai_backend, compile);
    memcpy(&table.known, example_entry(), TABLE == LONGER ? sizeof table.known : shorter);
    switch (TABLE) {
    case SHORTER:
        table.known.size = (uint32_t)shorter;
        table.known.abi_minor = 0;
        break;
    case LONGER:
        table.known.size = sizeof table;
        table.known.abi_minor = MIAI_ABI_MINOR + 3;
        break;
    default:
        table.known.abi_major = TABLE == OLDER_MAJOR ? 0 : 2;
        table.known.abi_minor = 7;
    }
    return &table.known;
}

#include <miai/miai.h>

const char *miai_version(void) {
    return PACKAGE_VERSION;
}

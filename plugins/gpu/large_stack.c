#include "gpu/large_stack.h"

#include <pthread.h>
#include <stddef.h>

#define STACK_BYTES ((size_t)8 << 20)

bool gpu_call_on_large_stack(void *(*work)(void *user), void *user) {
    pthread_attr_t attributes;
    pthread_t thread;
    if (pthread_attr_init(&attributes) != 0) {
        return false;
    }
    bool started = pthread_attr_setstacksize(&attributes, STACK_BYTES) == 0 &&
                   pthread_create(&thread, &attributes, work, user) == 0;
    if (started) {
        pthread_join(thread, NULL);
    }
    pthread_attr_destroy(&attributes);
    return started;
}

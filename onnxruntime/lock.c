#include "lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void library_lock(void) {
    pthread_mutex_lock(&lock);
}

void library_unlock(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void hold_during_forks(void) {
    (void)pthread_atfork(library_lock, library_unlock, library_unlock);
}

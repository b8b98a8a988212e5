/* What libFuzzer calls. Besides its flags come --target=NAME, --seconds=N, and --scratch=FOLDER to write in. */
#include "tests/fuzz/targets.h"

#include "core/backend/plugin.h"
#include "core/base/os/system.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <xxhash.h>

/* In the process's own CPU time, which a busy machine does not stretch as it does libFuzzer's -timeout. */
#define HANG_SECONDS 20

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *result, size_t capacity, unsigned seed);

static const fuzz_target *target;
static const char *scratch;
static miai_config *base_config;
static long budget_seconds; /* of CPU time; 0 for no end */

static const char *option(char **arguments, const char *prefix) {
    for (; *arguments; arguments++) {
        if (strncmp(*arguments, prefix, strlen(prefix)) == 0) {
            return *arguments + strlen(prefix);
        }
    }
    fail("%s is missing; run this through scripts/fuzz", prefix);
}

/* `cpu` is loaded once, before libFuzzer counts its edges. After that nothing outside `scratch` can be found. */
static void make_base_config(void) {
    static plugin cpu;
    miai_error error = {0};
    char tunings[1024];
    (void)snprintf(tunings, sizeof tunings, "%s/tunings", scratch);
    base_config = miai_config_new(&error);
    miai_pool *pool = miai_pool_new(1, &error);
    miai_config_set_pool(base_config, pool);
    miai_pool_free(pool);
    if (!pool || miai_config_set(base_config, "cache_dir", scratch, &error) != MIAI_OK ||
        plugin_load(base_config, "cpu", &cpu, &error) != MIAI_OK ||
        miai_config_add_backend(base_config, &cpu.table, &error) != MIAI_OK ||
        system_make_folder(tunings, &error) != MIAI_OK) {
        fail("%s", error.message);
    }
    unsetenv("MIAI_PLUGIN_PATH");
    setenv("HOME", scratch, 1);
    setenv("MIAI_CACHE_DIR", scratch, 1);
    setenv("MIAI_SYSTEM_TUNINGS", scratch, 1);
}

static void print_tally(void) {
    fprintf(stderr, "tally: %zu inputs, %zu parsed, %zu ran, %zu tuned\n", tally.inputs, tally.parsed, tally.ran,
            tally.tuned);
}

static void on_hang(int number) {
    (void)number;
    abort(); /* libFuzzer prints the stack, and saves the input */
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    const char *name = option(*argv, "--target=");
    for (target = fuzz_targets; strcmp(target->name, name) != 0;) {
        if (!(++target)->name) {
            fail("there is no target '%s'", name);
        }
    }
    scratch = option(*argv, "--scratch=");
    if (!mutation_load_words(option(*argv, "-dict="))) {
        fail("the dictionary cannot be read");
    }
    budget_seconds = strtol(option(*argv, "--seconds="), NULL, 10);
    arena_keeps_pieces_apart = true;
    make_base_config();
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = on_hang}, NULL);
    return atexit(print_tally);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (budget_seconds > 0 && (long)(clock() / CLOCKS_PER_SEC) >= budget_seconds) {
        print_tally();
        raise(SIGUSR1); /* asks libFuzzer to print its figures and stop */
        return 0;
    }
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = HANG_SECONDS}, NULL);
    fuzz_input input = {data, size, {XXH64(data, size, 0)}, miai_config_copy(base_config, NULL), scratch};
    tally.inputs++;
    target->test(&input);
    miai_config_free(input.config);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    mutation job = {.data = data, .size = size, .capacity = capacity, .random = {seed}};
    if (draw(&job.random, 8) == 0 || !target->mutate(&job)) {
        job.size = LLVMFuzzerMutate(data, size, capacity);
    }
    arena_free(&job.memory);
    return job.size;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor, size_t donor_size,
                                 uint8_t *result, size_t capacity, unsigned seed) {
    mutation job = {.data = result, .capacity = capacity, .donor = donor, .donor_size = donor_size, .random = {seed}};
    bool done = mutation_splice(&job, 0, 0, data, size) && target->mutate(&job);
    arena_free(&job.memory);
    return done ? job.size : 0;
}

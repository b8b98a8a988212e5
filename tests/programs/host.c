/* Usage: host SCENE [ARGUMENT...]. A program with a life of its own. */
#define _GNU_SOURCE /* NOLINT: for feenableexcept and NSIG */

#include "host.h"

#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define SMALL_STACK_BYTES ((size_t)128 << 10)

_Thread_local miai_error error;

static float numbers[MOST_ROWS * WIDTH];

miai_config *config_for(const char *backend) {
    miai_config *config = miai_config_new(&error);
    REQUIRE(miai_config_set(config, "backend", backend, &error) == MIAI_OK);
    REQUIRE(miai_config_set(config, "threads", "2", &error) == MIAI_OK);
    return config;
}

miai_session *open_tripler(miai_config *config) {
    static const char text[] =
        "{\"miai\": 1, \"inputs\": [{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [\"batch\", 65536]}],"
        " \"constants\": {\"c\": {\"dtype\": \"f32\", \"shape\": [], \"values\": [3]}}, \"outputs\": [\"y\"],"
        " \"nodes\": [{\"op\": \"Mul\", \"inputs\": [\"x\", \"c\"], \"outputs\": [\"y\"]}]}";
    miai_model *model = miai_model_load_memory(text, strlen(text), NULL, 0, config, &error);
    miai_session *session = miai_session_new(model, config, &error);
    miai_model_free(model);
    miai_config_free(config);
    return session;
}

miai_tensor tripler_input(int64_t rows) {
    return (miai_tensor){"x", MIAI_F32, 2, {rows, WIDTH}, numbers};
}

bool run_tripler(miai_context *context, int64_t rows) {
    miai_tensor input = tripler_input(rows);
    if (miai_run(context, &input, 1, &error) != MIAI_OK) {
        return false;
    }
    const float *tripled = miai_output(context, "y")->data;
    for (int64_t i = 0; i < rows * WIDTH; i++) {
        REQUIRE(tripled[i] == (float)(3 * i));
    }
    return true;
}

static void print_report(char *report) {
    REQUIRE(report);
    (void)puts(report);
    miai_text_free(report);
}

/* ---- Signals and drivers ---- */

static void do_nothing(int number) {
    (void)number;
}

static void read_actions(struct sigaction *actions) {
    for (int number = 1; number < NSIG; number++) {
        (void)sigaction(number, NULL, &actions[number]);
    }
}

static void require_actions(const struct sigaction *wanted) {
    static struct sigaction found[NSIG];
    read_actions(found);
    for (int number = 1; number < NSIG; number++) {
        REQUIRE(found[number].sa_handler == wanted[number].sa_handler);
    }
}

static void print_maps(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[4096]; maps && fgets(line, sizeof line, maps);) {
        (void)fputs(line, stderr);
    }
    REQUIRE(!maps || fclose(maps) == 0);
}

/* BACKEND. Prints the session's report, and to standard error the libraries that are loaded. */
static void keep_signals(char **arguments) {
    static struct sigaction actions[NSIG];
    (void)signal(SIGUSR1, do_nothing);
    (void)signal(SIGINT, do_nothing);
    (void)signal(SIGHUP, SIG_IGN);
    read_actions(actions);
    stack_t stacks[2];
    REQUIRE(sigaltstack(NULL, &stacks[0]) == 0);
    miai_session *session = open_tripler(config_for(arguments[0]));
    require_actions(actions);
    miai_context *context = miai_context_new(session, &error);
    miai_tensor input = tripler_input(1);
    REQUIRE(miai_submit(context, &input, 1, &error) == MIAI_OK);
    (void)signal(SIGTERM, do_nothing); /* while a driver is at work */
    actions[SIGTERM].sa_handler = do_nothing;
    REQUIRE(miai_wait(context, &error) == MIAI_OK && run_tripler(context, 2));
    require_actions(actions);
    print_report(miai_report_session(session, &error));
    miai_context_free(context);
    miai_session_free(session);
    require_actions(actions);
    REQUIRE(sigaltstack(NULL, &stacks[1]) == 0 && stacks[0].ss_flags == stacks[1].ss_flags);
    print_maps();
}

/* A program that takes a signal with sigwait would be ended by it, if a worker did not block it. */
static void wait_for_signal(char **arguments) {
    miai_session *session = open_tripler(config_for(arguments[0]));
    sigset_t awaited;
    int number = 0;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGTERM);
    REQUIRE(pthread_sigmask(SIG_BLOCK, &awaited, NULL) == 0 && kill(getpid(), SIGTERM) == 0);
    REQUIRE(sigwait(&awaited, &number) == 0 && number == SIGTERM);
    miai_session_free(session);
}

static void *open_and_run(void *backend) {
    miai_session *session = open_tripler(config_for(backend));
    miai_context *context = miai_context_new(session, &error);
    REQUIRE(run_tripler(context, 1));
    miai_context_free(context);
    miai_session_free(session);
    return NULL;
}

static void open_at_once(char **arguments) {
    static struct sigaction actions[NSIG];
    read_actions(actions);
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, open_and_run, arguments[0]) == 0);
    }
    for (size_t i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
    }
    require_actions(actions);
}

/* ---- Whole models ---- */

job open_job(miai_config *config, const char *path, char **files) {
    job opened = {.config = config, .model = miai_model_load(path, config, &error)};
    opened.input_count = miai_model_input_count(opened.model);
    REQUIRE(opened.model && opened.input_count <= MOST_INPUTS);
    REQUIRE(opened.session = miai_session_new(opened.model, config, &error));
    REQUIRE(files[0] || miai_model_input_shapes(opened.model, NULL, 0, opened.inputs, &error) == MIAI_OK);
    for (size_t i = 0; i < opened.input_count; i++) {
        opened.owned[i] = files[0] ? miai_tensor_load(files[i], miai_model_input(opened.model, i), config, &error)
                                   : miai_tensor_sample(opened.model, &opened.inputs[i], 1, &error);
        REQUIRE(opened.owned[i]);
        opened.inputs[i] = *opened.owned[i];
    }
    return opened;
}

void close_job(job *opened) {
    for (size_t i = 0; i < opened->input_count; i++) {
        miai_tensor_free(opened->owned[i]);
    }
    miai_session_free(opened->session);
    miai_model_free(opened->model);
    miai_config_free(opened->config);
}

static void run_and_check(const job *opened) {
    miai_context *context = miai_context_new(opened->session, &error);
    print_report(miai_report_model(opened->model, &error));
    print_report(miai_report_plan(context, opened->inputs, opened->input_count, &error));
    REQUIRE(miai_run(context, opened->inputs, opened->input_count, &error) == MIAI_OK);
    for (size_t i = 0; i < miai_model_output_count(opened->model); i++) {
        const miai_tensor *output = miai_output(context, miai_model_output(opened->model, i)->name);
        uint64_t sum = 0;
        for (size_t k = 0; k < miai_shape_count(output->rank, output->shape) * miai_dtype_size(output->dtype); k++) {
            sum = sum * 1000003 + ((const uint8_t *)output->data)[k];
        }
        printf("%s: %llx\n", output->name, (unsigned long long)sum);
    }
    miai_context_free(context);
    miai_check_options options = {.size = MIAI_CHECK_OPTIONS_SIZE, .localise = MIAI_LOCALISE_ALWAYS};
    print_report(miai_check(opened->model, opened->config, opened->inputs, opened->input_count, &options, &error));
}

static void tune_briefly(const job *opened) {
    miai_tune_options options = {.size = MIAI_TUNE_OPTIONS_SIZE, .seconds = 0.05};
    char *report = miai_tune(opened->model, opened->config, opened->inputs, opened->input_count, &options, &error);
    REQUIRE(report);
    miai_text_free(report);
}

/* BACKEND MODEL [INPUT...] */
static void *use_model(void *user) {
    char **arguments = user;
    job opened = open_job(config_for(arguments[0]), arguments[1], arguments + 2);
    run_and_check(&opened);
    if (strcmp(arguments[0], "cpu") == 0) {
        tune_briefly(&opened);
    }
    close_job(&opened);
    return NULL;
}

static void on_small_stack(char **arguments) {
    pthread_attr_t attributes;
    pthread_t thread;
    REQUIRE(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, SMALL_STACK_BYTES) == 0);
    REQUIRE(pthread_attr_setguardsize(&attributes, (size_t)1 << 20) == 0); /* so that no frame can step over it */
    REQUIRE(pthread_create(&thread, &attributes, use_model, arguments) == 0 && pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&attributes);
}

/* ---- Float modes ---- */

static uint64_t float_controls(void) {
#ifdef __x86_64__
    return __builtin_ia32_stmxcsr();
#else
    uint64_t controls = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(controls));
    return controls;
#endif
}

static void set_float_modes(const char *modes) {
    REQUIRE(fesetround(strstr(modes, "upward") ? FE_UPWARD : FE_TONEAREST) == 0 && feclearexcept(FE_ALL_EXCEPT) == 0);
    if (strstr(modes, "flush")) {
#ifdef __x86_64__
        __builtin_ia32_ldmxcsr((unsigned)float_controls() | 0x8040);
#else
        __asm__ volatile("msr fpcr, %0" : : "r"(float_controls() | 1 << 24));
#endif
    }
#ifdef __GLIBC__
    (void)feenableexcept(strstr(modes, "traps") ? FE_ALL_EXCEPT : 0); /* most Arm processors have none */
#endif
}

static uint64_t programs_controls;
static _Atomic int callback_count;

static void note_callback(void) {
    REQUIRE(float_controls() == programs_controls);
    callback_count++;
}

static void on_log(void *user, miai_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
    note_callback();
}

static void on_progress(void *user, const char *task, double fraction_done) {
    (void)user, (void)task, (void)fraction_done;
    note_callback();
}

static void on_answer(void *user, miai_request *request, const miai_error *failure) {
    (void)user, (void)request;
    REQUIRE(!failure);
    note_callback();
}

static bool on_poll(void *user) {
    (void)user;
    note_callback();
    return false;
}

static void *on_output(void *user, size_t index, const miai_tensor *output) {
    (void)user, (void)index, (void)output;
    note_callback();
    return NULL;
}

static void run_with_callbacks(const job *opened) {
    miai_context *context = miai_context_new(opened->session, &error);
    miai_context_set_cancel(context, on_poll, NULL);
    REQUIRE(miai_run(context, opened->inputs, opened->input_count, &error) == MIAI_OK);
    miai_context_set_output_allocator(context, on_output, NULL);
    REQUIRE(miai_run(context, opened->inputs, opened->input_count, NULL) == MIAI_ERROR_MEMORY);
    miai_context_free(context);
}

static void run_in_batcher(const job *opened) {
    miai_batcher *batcher = miai_batcher_new(&opened->session, 1, NULL, &error);
    miai_request *request = miai_request_new(batcher, &error);
    REQUIRE(miai_request_submit(request, opened->inputs, opened->input_count, on_answer, NULL, &error) == MIAI_OK);
    REQUIRE(miai_request_wait(request, &error) == MIAI_OK);
    const uint32_t *bits = miai_request_output(request, miai_model_output(opened->model, 0)->name)->data;
    printf("batcher: %x %x\n", bits[0], bits[1]);
    miai_request_free(request);
    miai_batcher_free(batcher);
}

/* MODES BACKEND MODEL [INPUT...] */
static void with_float_modes(char **arguments) {
    set_float_modes(arguments[0]);
    programs_controls = float_controls();
    miai_config *config = config_for(arguments[1]);
    miai_config_set_log(config, on_log, NULL);
    miai_config_set_progress(config, on_progress, NULL);
    job opened = open_job(config, arguments[2], arguments + 3);
    run_and_check(&opened);
    run_with_callbacks(&opened);
    run_in_batcher(&opened);
    tune_briefly(&opened);
    close_job(&opened);
    REQUIRE(float_controls() == programs_controls && !fetestexcept(FE_ALL_EXCEPT) && callback_count > 1);
}

/* ---- Batching ---- */

/* MODEL...: for each a line, "ok" or why the batcher refuses it. */
static void ask_batcher(char **arguments) {
    for (char **path = arguments; *path; path++) {
        miai_config *config = config_for("reference");
        miai_model *model = miai_model_load(*path, config, &error);
        miai_session *session = miai_session_new(model, config, &error);
        REQUIRE(session);
        miai_batcher *batcher = miai_batcher_new(&session, 1, NULL, &error);
        (void)puts(batcher ? "ok" : error.message);
        miai_batcher_free(batcher);
        miai_session_free(session);
        miai_model_free(model);
        miai_config_free(config);
    }
}

/* MODEL INPUT...: "ok", or why the request fails. */
static void send_request(char **arguments) {
    job opened = open_job(config_for("reference"), arguments[0], arguments + 1);
    miai_batcher *batcher = miai_batcher_new(&opened.session, 1, NULL, &error);
    miai_request *request = miai_request_new(batcher, &error);
    REQUIRE(request);
    for (int i = 0; i < 2; i++) {
        (void)puts(miai_request_run(request, opened.inputs, opened.input_count, &error) ? error.message : "ok");
    }
    miai_request_free(request);
    miai_batcher_free(batcher);
    close_job(&opened);
}

/* ---- Models in parts ---- */

static miai_memory_file read_file(const char *name, const char *path, char *room, size_t size) {
    FILE *stream = fopen(path, "rb");
    REQUIRE(stream);
    miai_memory_file file = {name, room, fread(room, 1, size, stream)};
    REQUIRE(file.size < size && fclose(stream) == 0);
    return file;
}

static void print_output(const miai_model *model, const miai_config *config) {
    const miai_tensor_info *info = miai_model_output(model, 0);
    for (int axis = 0; axis < info->rank; axis++) {
        printf("%lld:%s:%s ", (long long)info->shape[axis], info->shape[axis] < 0 ? info->dim_names[axis] : "",
               info->dim_labels[axis] ? info->dim_labels[axis] : "");
    }
    miai_session *session = miai_session_new(model, config, &error);
    miai_context *context = miai_context_new(session, &error);
    miai_tensor input;
    REQUIRE(miai_model_input_shapes(model, NULL, 0, &input, &error) == MIAI_OK);
    input.data = numbers;
    REQUIRE(miai_run(context, &input, 1, &error) == MIAI_OK);
    printf("= %g\n", *(const float *)miai_output(context, info->name)->data);
    miai_context_free(context);
    miai_session_free(session);
}

/* Pairs of a kind and a path, in which the kind is "path", "data", "folder", "file:NAME" or "initializer:NAME". Prints
 * why the model is refused, or else the dimensions of its output, and the first element of that for a first input of
 * 0, 1, 2 and so on. */
static void load_parts(char **arguments) {
    static char room[2][4096];
    miai_memory_file file = {0};
    miai_tensor *value = NULL;
    miai_tensor initializer = {0};
    miai_model_parts parts = {.size = MIAI_MODEL_PARTS_SIZE, .files = &file, .initializers = &initializer};
    for (char **pair = arguments; *pair; pair += 2) {
        const char *name = strchr(pair[0], ':');
        if (strcmp(pair[0], "data") == 0) {
            parts.data = room[0];
            parts.data_size = read_file(NULL, pair[1], room[0], sizeof room[0]).size;
        } else if (!name) {
            *(strcmp(pair[0], "path") == 0 ? &parts.path : &parts.folder) = pair[1];
        } else if (pair[0][0] == 'f') {
            file = read_file(name + 1, pair[1], room[1], sizeof room[1]);
            parts.file_count = 1;
        } else {
            REQUIRE(value = miai_tensor_load(pair[1], NULL, NULL, &error));
            initializer = *value;
            initializer.name = name + 1;
            parts.initializer_count = 1;
        }
    }
    miai_config *config = config_for("reference");
    miai_model *model = miai_model_load_parts(&parts, config, &error);
    memset(room, 0, sizeof room);
    miai_tensor_free(value);
    if (model) {
        print_output(model, config);
    } else {
        (void)puts(error.message);
    }
    miai_model_free(model);
    miai_config_free(config);
}

int main(int count, char **arguments) {
#define SCENE(name)                                                                                                    \
    { #name, name }
    static const struct {
        const char *name;
        void (*play)(char **arguments);
    } scenes[] = {
        SCENE(keep_signals),     SCENE(wait_for_signal),      SCENE(open_at_once),      SCENE(on_small_stack),
        SCENE(with_float_modes), SCENE(ask_batcher),          SCENE(send_request),      SCENE(fork_while_idle),
        SCENE(fork_while_busy),  SCENE(fork_while_compiling), SCENE(fork_with_batcher), SCENE(fork_with_driver),
        SCENE(supply_outputs),   SCENE(cancel_runs),          SCENE(share_a_network),   SCENE(load_parts)};
    for (int64_t i = 0; i < MOST_ROWS * WIDTH; i++) {
        numbers[i] = (float)i;
    }
    for (size_t i = 0; count > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(arguments[1], scenes[i].name) == 0) {
            scenes[i].play(arguments + 2);
            return 0;
        }
    }
    return 2;
}

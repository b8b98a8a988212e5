#include "task.h"

#include "commands/check/worker.h"
#include "commands/exec/program.h"
#include "commands/exec/sample.h"
#include "support/file_names.h"
#include "support/folders.h"
#include "support/platform.h"
#include "support/report.h"
#include "support/terminal.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A check has workers of its own. Where those start anew, they find their order here. */
#define ORDER_VARIABLE "MIAI_INTERNAL_EXEC_ORDER"

#define COMPARE_NICENESS 10
#define ENDING_SECONDS 5
#define LONGEST_STEM 100

/* ---- The child ---- */

static bool opens(const miai_config *config, miai_error *error) {
    static const char manifest[] = "{\"miai\": 1, \"inputs\": [{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [1]}],"
                                   " \"nodes\": [], \"outputs\": [\"x\"]}";
    miai_model *model = miai_model_load_memory(manifest, strlen(manifest), NULL, 0, config, error);
    miai_session *session = miai_session_new(model, config, error);
    bool opened = session != NULL;
    miai_session_free(session);
    miai_model_free(model);
    return opened;
}

static cJSON *probe(cli_job *job) {
    miai_config *against = NULL;
    bool opened =
        opens(job->config, &job->error) && job_against(job, &against) && (!against || opens(against, &job->error));
    miai_config_free(against);
    return opened ? cJSON_CreateObject() : NULL;
}

static bool has_file(const char *folder, const char *name) {
    char *path = path_in(folder, name);
    bool exists = platform_path_exists(path);
    free(path);
    return exists;
}

static const char *model_file_in(const char *folder) {
    return has_file(folder, EXEC_ONNX_FILE) ? EXEC_ONNX_FILE : EXEC_MANIFEST_FILE;
}

/* The program may have chosen the thread count, and a fault may depend on it. The seed replays its random numbers. */
static bool load_as_program_did(cli_job *job, const cJSON *order, const run_sample *sample) {
    const cJSON *session = field(order, "session");
    char *threads = text_format("%.0f", number_field(session, "threads"));
    char *seed = text_format("%" PRIu64, sample->seed);
    char *path = path_in(text_field(order, "model"), model_file_in(text_field(order, "model")));
    const char *reproducible = cJSON_IsTrue(field(session, "reproducible")) ? "true" : "false";
    if (miai_config_set(job->config, "threads", threads, &job->error) == MIAI_OK &&
        miai_config_set(job->config, "reproducible", reproducible, &job->error) == MIAI_OK &&
        miai_config_set(job->config, "seed", seed, &job->error) == MIAI_OK &&
        miai_config_set(job->config, "precision", text_field(session, "precision"), &job->error) == MIAI_OK) {
        job->model = miai_model_load(path, job->config, &job->error);
    }
    free(path);
    free(seed);
    free(threads);
    return job->model != NULL;
}

static cJSON *check(cli_job *job, task_kind kind, const cJSON *order, const run_sample *sample) {
    miai_config *against = NULL;
    if (!load_as_program_did(job, order, sample) || !job_against(job, &against)) {
        return NULL;
    }
    miai_check_options options = {
        .size = MIAI_CHECK_OPTIONS_SIZE,
        .against = against,
        .localise = kind == TASK_LOCALISE ? MIAI_LOCALISE_ON_MISMATCH : MIAI_LOCALISE_NEVER,
        .reproducer_dir = cJSON_GetStringValue(field(order, "folder")),
    };
    if (kind == TASK_COMPARE) {
        options.actual = sample->tensors + sample->input_count;
        options.actual_count = sample->output_count;
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + COMPARE_NICENESS); /* the program comes first */
    }
    input_set inputs = {.tensors = sample->tensors, .count = sample->input_count};
    cJSON *report = check_in_worker(job, &inputs, &options);
    miai_config_free(against);
    return report;
}

/* The manifest comes last, since it names the weights. */
static bool copy_model(const char *from, const char *to, miai_error *error) {
    static const char *const names[] = {EXEC_WEIGHTS_FILE, EXEC_MANIFEST_FILE, EXEC_ONNX_FILE};
    bool done = true;
    for (size_t i = 0; done && i < sizeof names / sizeof *names; i++) {
        done = !has_file(from, names[i]) || has_file(to, names[i]) || folder_copy_file(from, to, names[i], error);
    }
    return done;
}

static cJSON *save(cli_job *job, const cJSON *order, const run_sample *sample) {
    const char *model = text_field(order, "model");
    const char *folder = text_field(order, "folder");
    cJSON *saved = cJSON_CreateObject();
    cJSON *words = cJSON_AddArrayToObject(saved, "words");
    char *path = path_in(folder, model_file_in(model));
    cJSON_AddItemToArray(words, cJSON_CreateString(path));
    free(path);
    bool done =
        copy_model(model, folder, &job->error) && (!sample->tensors || sample_save(sample, folder, words, &job->error));
    return report_finish(saved, done);
}

static cJSON *carry_out(cli_job *job, const char *order_text) {
    miai_config_set_progress(job->config, NULL, NULL);
    miai_config_set_log(job->config, NULL, NULL); /* the program's own sessions give the same messages */
    cJSON *order = cJSON_Parse(order_text);
    task_kind kind = (task_kind)number_field(order, "kind");
    run_sample sample = {0};
    cJSON *result = NULL;
    if (kind == TASK_PROBE) {
        result = probe(job);
    } else if (!field(order, "sample") || sample_read(&sample, text_field(order, "sample"), &job->error)) {
        result = kind == TASK_SAVE ? save(job, order, &sample) : check(job, kind, order, &sample);
    }
    sample_free(&sample);
    cJSON_Delete(order);
    return result;
}

static void work(FILE *parent, const char *order_text, void *user) {
    cli_job *job = user;
    setpgid(0, 0); /* Ctrl-C is meant for the program */
    program_restore_signals();
    signal(SIGTTOU, SIG_IGN);
    setenv(ORDER_VARIABLE, order_text, 1);
    cJSON *result = carry_out(job, order_text);
    if (result) {
        worker_send(parent, result);
    } else {
        worker_send_text(parent, NULL, &job->error);
    }
}

void task_work_if_started_anew(cli_job *job) {
    const char *order_text = getenv(ORDER_VARIABLE);
    if (order_text) {
        cJSON_Delete(carry_out(job, order_text)); /* check_in_worker takes over */
        _Exit(EXIT_USAGE);
    }
    worker_work_if_started_anew(work, job);
}

/* ---- The parent ---- */

void task_start(exec_task *task, cli_job *job, const task_order *order) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddNumberToObject(object, "kind", order->kind);
    if (order->model) {
        cJSON_AddStringToObject(object, "model", order->model->folder);
        cJSON_AddItemReferenceToObject(object, "session", order->model->session);
    }
    if (order->sample) {
        cJSON_AddStringToObject(object, "sample", order->sample);
    }
    if (order->folder) {
        cJSON_AddStringToObject(object, "folder", order->folder);
    }
    char *text = cJSON_PrintUnformatted(object);
    cJSON_Delete(object);
    *task = (exec_task){.is_running = true, .kind = order->kind};
    if (worker_start(&task->child, job, work, text, job)) {
        setpgid(task->child.process, 0); /* as the child does; either may come first */
    } else {
        task->start_error = job->error;
        job->error.status = MIAI_OK;
    }
    free(text);
}

static bool has_process(const exec_task *task) {
    return task->is_running && task->start_error.status == MIAI_OK;
}

int task_descriptor(const exec_task *task) {
    return has_process(task) ? task->child.channel : -1;
}

bool task_has_ended(const exec_task *task) {
    return task->is_running && (!has_process(task) || worker_has_news(&task->child));
}

cJSON *task_finish(exec_task *task, miai_error *error) {
    bool has_started = has_process(task);
    task->is_running = false;
    if (!has_started) {
        *error = task->start_error;
        return NULL;
    }
    cJSON *result = worker_receive(&task->child, WORKER_DEVICE_SECONDS);
    if (result) {
        worker_finish(&task->child, ENDING_SECONDS);
        terminal_clean_report(result);
        return worker_take_error(result, error) ? NULL : result;
    }
    cJSON *failure = worker_describe_end(&task->child, worker_stop(&task->child), WORKER_DEVICE_SECONDS, "");
    fail(error, "%s", text_field(failure, "message"));
    error->status = MIAI_ERROR_BACKEND;
    cJSON_Delete(failure);
    return NULL;
}

void task_cancel(exec_task *task) {
    if (has_process(task)) {
        kill(-task->child.process, SIGTERM);
        worker_finish(&task->child, ENDING_SECONDS);
    }
    task->is_running = false;
}

char *task_make_folder(const char *parent, const live_model *model, miai_error *error) {
    const char *slash = strrchr(model->label, '/');
    const char *name = slash ? slash + 1 : model->label;
    name += strspn(name, ".-");
    const char *dot = strrchr(name, '.');
    char *stem =
        text_format("%.*s", (int)fmin(LONGEST_STEM, (double)(dot ? (size_t)(dot - name) : strlen(name))), name);
    make_file_name(stem);
    char *safe_parent = path_for_command_line(parent);
    char *folder = folder_make_new(safe_parent, *stem ? stem : "model", error);
    free(safe_parent);
    free(stem);
    return folder;
}

void task_print_command(const cli_job *job, const char *subcommand, const cJSON *saved) {
    printf("  miai %s", subcommand);
    const cJSON *word = NULL;
    cJSON_ArrayForEach(word, field(saved, "words")) {
        write_shell_word(stdout, word->valuestring);
    }
    job_write_settings(job, stdout, (const char *const[]){strcmp(subcommand, "check") == 0 ? "--against" : NULL, NULL});
    putchar('\n');
}

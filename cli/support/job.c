#include "job.h"

#include "platform.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>

#define SHELL_SAFE_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/=,+:@"

const option config_options[] = {
    {"--backend", OPTION_TEXT, "NAME[,NAME]", "the backends to use, in order, or auto (the default)", "backend"},
    {"--device", OPTION_TEXT, "DEVICE", "a device's index, or part of its name", "device"},
    {"--precision", OPTION_TEXT, "full|half", "float32 (the default), or 16-bit operands", "precision"},
    {"--threads", OPTION_TEXT, "N", "CPU threads (default: all that this process may use)", "threads"},
    {"--config", OPTION_TEXT, "FILE", "read this config file, and search for no other", NULL},
    {"--set", OPTION_PAIR, "KEY=VALUE", "set any config key; may be repeated", NULL},
    {0},
};

static miai_status set_pair(cli_job *job, const char *pair) {
    size_t length = strcspn(pair, "=");
    char *key = memcpy(allocate_zeroed(length + 1, 1), pair, length);
    miai_status status = miai_config_set(job->config, key, pair + length + 1, &job->error);
    free(key);
    return status;
}

bool job_configure(cli_job *job) {
    job->config = miai_config_new(&job->error);
    if (!job->config) {
        return false;
    }
    miai_config_set_log(job->config, terminal_log, NULL);
    miai_config_set_progress(job->config, terminal_progress, NULL);
    miai_status status = miai_config_read(job->config, argument_text(&job->arguments, "--config"), &job->error);
    for (size_t i = 0; status == MIAI_OK && i < job->arguments.count; i++) {
        const argument *item = &job->arguments.items[i];
        if (item->option->config_key) {
            status = miai_config_set(job->config, item->option->config_key, item->value, &job->error);
        } else if (strcmp(item->option->name, "--set") == 0) {
            status = set_pair(job, item->value);
        }
    }
    return status == MIAI_OK;
}

const char *job_named_config(const cli_job *job) {
    const char *given = argument_text(&job->arguments, "--config");
    return given ? given : getenv("MIAI_CONFIG");
}

/* The device is dropped because it names one of the tested backend's. */
bool job_against(cli_job *job, miai_config **against) {
    const char *backend = argument_text(&job->arguments, "--against");
    *against = backend ? miai_config_copy(job->config, &job->error) : NULL;
    if (*against && (miai_config_set(*against, "backend", backend, &job->error) != MIAI_OK ||
                     miai_config_set(*against, "device", "", &job->error) != MIAI_OK)) {
        miai_config_free(*against);
        *against = NULL;
    }
    return !backend || *against;
}

bool job_load_model(cli_job *job) {
    if (job_configure(job)) {
        job->model = miai_model_load(job->arguments.operands[0], job->config, &job->error);
    }
    return job->model && miai_config_protect_model(job->config, job->model, &job->error) == MIAI_OK;
}

bool job_can_write(cli_job *job, const char *path) {
    return miai_file_check_writable(path, job->config, &job->error) == MIAI_OK;
}

bool job_write_text(cli_job *job, const char *path, const char *text) {
    return miai_files_write(NULL, &(miai_file){.path = path, .text = text}, 1, job->config, &job->error) == MIAI_OK;
}

bool job_open_session(cli_job *job) {
    miai_context_free(job->context);
    miai_session_free(job->session);
    job->session = miai_session_new(job->model, job->config, &job->error);
    job->context = job->session ? miai_context_new(job->session, &job->error) : NULL;
    return job->context != NULL;
}

void write_shell_word(FILE *line, const char *word) {
    if (*word && word[strspn(word, SHELL_SAFE_BYTES)] == '\0') {
        fprintf(line, " %s", word);
        return;
    }
    fputs(" '", line);
    for (; *word; word++) {
        if (*word == '\'') {
            fputs("'\\'", line);
        }
        fputc(*word, line);
    }
    fputc('\'', line);
}

static bool is_setting(const option *given, const char *const *others) {
    bool found = false;
    for (const option *each = config_options; each->name; each++) {
        found = found || each == given;
    }
    for (; *others; others++) {
        found = found || strcmp(*others, given->name) == 0;
    }
    return found;
}

void job_write_settings(const cli_job *job, FILE *line, const char *const *others) {
    for (const argument *each = job->arguments.items; each < job->arguments.items + job->arguments.count; each++) {
        if (is_setting(each->option, others)) {
            write_shell_word(line, each->option->name);
            if (each->option->kind != OPTION_FLAG) {
                write_shell_word(line, each->value);
            }
        }
    }
}

void job_free(cli_job *job) {
    miai_context_free(job->context);
    miai_session_free(job->session);
    miai_model_free(job->model);
    miai_config_free(job->config);
    free(job->arguments.items);
}

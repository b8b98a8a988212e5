/* Messages go over a socket pair, as JSON texts that each end with a NUL. */
#include "worker.h"

#include "platform.h"
#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* On macOS a process that was only forked cannot reach the service that compiles kernels. So there the child runs the
 * command anew, and finds its socket and its task in a variable. */
#ifdef __APPLE__
#define WORKER_STARTS_ANEW true
#else
#define WORKER_STARTS_ANEW false
#endif
#define WORKER_VARIABLE "MIAI_INTERNAL_WORKER"

#define FIRST_CAPACITY 65536
#define WATCHER_STACK_BYTES ((size_t)256 << 10)
#define GRACE_SECONDS 5

/* ---- The child ---- */

static bool send_text(FILE *parent, const char *text) {
    return fputs(text, parent) != EOF && fputc('\0', parent) != EOF && fflush(parent) == 0;
}

bool worker_send(FILE *parent, cJSON *message) {
    char *text = cJSON_PrintUnformatted(message);
    bool sent = send_text(parent, text);
    free(text);
    cJSON_Delete(message);
    return sent;
}

bool worker_send_text(FILE *parent, char *text, const miai_error *error) {
    if (!text) {
        cJSON *message = cJSON_CreateObject();
        cJSON_AddNumberToObject(message, "status", error->status);
        cJSON_AddStringToObject(message, "error", error->message);
        worker_send(parent, message);
        return false;
    }
    bool sent = send_text(parent, text);
    miai_text_free(text);
    return sent;
}

static atomic_bool is_watching;

/* The parent never writes, so the read ends when the parent does. SIGTERM comes first, as it waits for a file that is
 * being put in place. */
static void *end_with_parent(void *channel) {
    atomic_store(&is_watching, true);
    char unused = 0;
    while (read(*(const int *)channel, &unused, 1) < 0 && errno == EINTR) {
    }
    kill(getpid(), SIGTERM);
    sleep(GRACE_SECONDS);
    _Exit(EXIT_FAILURE);
}

static void watch_parent(int channel) {
    static int watched;
    watched = channel;
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WATCHER_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    atomic_store(&is_watching, false);
    bool has_started = pthread_create(&thread, &attributes, end_with_parent, &watched) == 0;
    pthread_attr_destroy(&attributes);
    /* A worker may fork in its turn. A thread that is still starting may hold a lock that the child would need. */
    while (has_started && !atomic_load(&is_watching)) {
        sched_yield();
    }
}

static _Noreturn void work_and_exit(int channel, worker_fn work, const char *task, void *user) {
    fcntl(channel, F_SETFD, FD_CLOEXEC); /* a driver may start a compiler */
    dup2(STDERR_FILENO, STDOUT_FILENO);  /* what a plugin prints is no result */
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    watch_parent(channel);
    work(platform_or_exit(fdopen(channel, "w")), task, user);
    exit(EXIT_SUCCESS); /* not _exit: drivers and sanitizers report from exit handlers */
}

static _Noreturn void start_anew(const cli_job *job, int channel, const char *task) {
    if (setenv(WORKER_VARIABLE, text_format("%d %s", channel, task), 1) == 0) {
        execvp(job->command_line[0], job->command_line);
    }
    miai_error error = {0};
    fail(&error, "cannot start %s as a worker process: %s", job->command_line[0], strerror(errno));
    worker_send_text(platform_or_exit(fdopen(channel, "w")), NULL, &error);
    _Exit(EXIT_USAGE);
}

void worker_work_if_started_anew(worker_fn work, void *user) {
    char *value = getenv(WORKER_VARIABLE);
    int channel = value ? (int)strtol(value, &value, 10) : -1;
    if (value && *value == ' ') {
        static char *task; /* which lasts until the process ends */
        task = text_format("%s", value + 1);
        unsetenv(WORKER_VARIABLE); /* this worker may start others */
        work_and_exit(channel, work, task, user);
    }
}

/* ---- The parent ---- */

bool worker_start(worker *child, cli_job *job, worker_fn work, const char *task, void *user) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        return fail(&job->error, "cannot make a socket pair: %s", strerror(errno));
    }
    struct sigaction on_child;
    if (sigaction(SIGCHLD, NULL, &on_child) == 0 && on_child.sa_handler == SIG_IGN) {
        signal(SIGCHLD, SIG_DFL); /* or waitpid could give no status */
    }
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fflush(NULL);
    *child = (worker){.process = fork(), .channel = ends[0]};
    if (child->process == 0) {
        close(ends[0]);
        if (WORKER_STARTS_ANEW) {
            start_anew(job, ends[1], task);
        }
        work_and_exit(ends[1], work, task, user);
    }
    if (child->process < 0) {
        fail(&job->error, "cannot start a worker process: %s", strerror(errno));
        close(ends[0]);
    }
    close(ends[1]);
    return child->process > 0;
}

static bool is_readable(const worker *child, double seconds) {
    return poll(&(struct pollfd){.fd = child->channel, .events = POLLIN}, 1, (int)ceil(1000 * seconds)) > 0;
}

static const char *end_of_message(const worker *child, size_t from) {
    return child->filled > from ? memchr(child->received + from, '\0', child->filled - from) : NULL;
}

static bool read_more(worker *child) {
    if (child->filled == child->capacity) {
        child->capacity = child->capacity ? 2 * child->capacity : FIRST_CAPACITY;
        child->received = platform_or_exit(realloc(child->received, child->capacity));
    }
    ssize_t count = read(child->channel, child->received + child->filled, child->capacity - child->filled);
    child->filled += count > 0 ? (size_t)count : 0;
    return count > 0;
}

cJSON *worker_receive(worker *child, double seconds) {
    child->timed_out = false;
    /* Time is counted in short waits, so that a suspended command or a sleeping machine is not taken for a hang. */
    double left = seconds;
    const char *end = end_of_message(child, 0);
    while (!end) {
        size_t searched = child->filled;
        double wait = fmin(left, 1);
        if (is_readable(child, wait)) {
            if (!read_more(child)) {
                return NULL;
            }
        } else if ((left -= wait) <= 0) {
            child->timed_out = true;
            return NULL;
        }
        end = end_of_message(child, searched);
    }
    cJSON *message = cJSON_Parse(child->received);
    child->filled -= (size_t)(end + 1 - child->received);
    memmove(child->received, end + 1, child->filled);
    return message;
}

bool worker_has_news(const worker *child) {
    return end_of_message(child, 0) || is_readable(child, 0);
}

bool worker_take_error(cJSON *message, miai_error *error) {
    if (!field(message, "error")) {
        return false;
    }
    snprintf(error->message, sizeof error->message, "%s", text_field(message, "error"));
    error->status = (miai_status)number_field(message, "status");
    cJSON_Delete(message);
    return true;
}

int worker_stop(worker *child) {
    kill(child->process, SIGKILL);
    int status = platform_wait_for(child->process);
    close(child->channel);
    free(child->received);
    child->received = NULL;
    return status;
}

int worker_finish(worker *child, double seconds) {
    cJSON_Delete(worker_receive(child, seconds));
    return worker_stop(child);
}

cJSON *worker_describe_end(const worker *child, int status, double seconds, const char *when) {
    cJSON *failure = cJSON_CreateObject();
    char text[256];
    if (child->timed_out) {
        void *locale = platform_use_c_locale();
        snprintf(text, sizeof text, "the backend gave no answer in %.4g s%s", seconds, when);
        platform_restore_locale(locale);
    } else if (WIFSIGNALED(status)) {
        snprintf(text, sizeof text, "the backend crashed with signal %d (%s)%s", WTERMSIG(status),
                 strsignal(WTERMSIG(status)), when);
        cJSON_AddNumberToObject(failure, "signal", WTERMSIG(status));
    } else {
        snprintf(text, sizeof text, "the backend ended the process with status %d%s", WEXITSTATUS(status), when);
    }
    cJSON_AddStringToObject(failure, "kind", child->timed_out ? "hang" : "crash");
    cJSON_AddStringToObject(failure, "message", text);
    return failure;
}

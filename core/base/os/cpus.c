/* How many CPUs this process may use. cgroups(7) and proc(5) describe the files. */
#define _GNU_SOURCE /* NOLINT: for sched_getaffinity */

#include "core/base/os/system.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATH_BYTES 1024

static FILE *open_in(const char *folder, const char *name) {
    char path[PATH_BYTES];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? fopen(path, "re") : NULL;
}

/* Reads a line and drops its newline. The rest of an overlong line, such as an overlay mount's, is skipped. */
static bool read_line(FILE *stream, char *line, size_t size) {
    if (!stream || !fgets(line, (int)size, stream)) {
        return false;
    }
    size_t length = strcspn(line, "\n");
    for (int byte = (unsigned char)line[length]; byte != '\n' && byte != EOF;) {
        byte = getc(stream);
    }
    line[length] = '\0';
    return true;
}

static void close_file(FILE *stream) {
    if (stream) {
        (void)fclose(stream);
    }
}

/* A file's first or second word as a number: 0 if the file is missing or the word is "max". */
static long read_number(const char *folder, const char *name, bool second) {
    char line[64];
    FILE *stream = open_in(folder, name);
    bool has_line = read_line(stream, line, sizeof line);
    close_file(stream);
    return has_line ? strtol(line + (second ? strcspn(line, " ") : 0), NULL, 10) : 0;
}

static size_t cap_by_group(size_t cpus, const char *folder, bool is_v2) {
    long quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    long period = quota > 0 ? read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2) : 0;
    size_t allowed = period > 0 ? (size_t)((quota - 1) / period + 1) : cpus;
    return allowed < cpus ? allowed : cpus;
}

/* Whether a list such as "rw,cpu,cpuacct" has the CPU controller. */
static bool lists_cpu(const char *list) {
    for (const char *item = list; item; item = strchr(item, ',') ? strchr(item, ',') + 1 : NULL) {
        if (strcspn(item, ",") == strlen("cpu") && strncmp(item, "cpu", strlen("cpu")) == 0) {
            return true;
        }
    }
    return false;
}

/* Finds this process's group among lines of "ID:CONTROLLERS:PATH", where version 2 names no controller. */
static const char *find_group(const char *root, bool is_v2, char line[PATH_BYTES]) {
    FILE *stream = open_in(root, "proc/self/cgroup");
    const char *group = NULL;
    while (!group && read_line(stream, line, PATH_BYTES)) {
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (path) {
            *path++ = '\0';
            group = (is_v2 ? *controllers == '\0' : lists_cpu(controllers)) ? path : NULL;
        }
    }
    close_file(stream);
    return group;
}

/* The kernel writes a blank or a backslash in a mount's path as three octal digits. */
static void unescape(char *text) {
    char *to = text;
    for (const char *from = text; *from; to++) {
        bool is_escape = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = is_escape ? (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0')) : *from;
        from += is_escape ? 4 : 1;
    }
    *to = '\0';
}

/* Applies the quota of each cgroup from the process's own up to the mount. A container's mount shows only the groups
 * below `top`. */
static size_t cap_by_hierarchy(size_t cpus, const char *root, const char *mount, const char *top, bool is_v2) {
    char line[PATH_BYTES];
    const char *group = find_group(root, is_v2, line);
    size_t hidden = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (!group || strncmp(group, top, hidden) != 0 || (group[hidden] != '/' && group[hidden] != '\0')) {
        return cpus;
    }
    char folder[PATH_BYTES];
    if (snprintf(folder, sizeof folder, "%s%s%s", root, mount, group + hidden) >= (int)sizeof folder) {
        return cpus;
    }
    char *below_mount = folder + strlen(root) + strlen(mount);
    for (char *end = folder + strlen(folder); end; end = strrchr(below_mount, '/')) {
        *end = '\0';
        cpus = cap_by_group(cpus, folder, is_v2);
    }
    return cpus;
}

/* A line is "ID PARENT DEVICE TOP MOUNT ... - TYPE SOURCE OPTIONS". */
static size_t cap_by_mount(size_t cpus, const char *root, char *line) {
    const char *kind = strstr(line, " - ");
    bool is_v2 = kind && strncmp(kind, " - cgroup2 ", strlen(" - cgroup2 ")) == 0;
    bool is_v1 = kind && strncmp(kind, " - cgroup ", strlen(" - cgroup ")) == 0 && lists_cpu(strrchr(line, ' ') + 1);
    char *fields[5] = {0};
    char *rest = NULL;
    for (size_t i = 0; (is_v1 || is_v2) && i < 5; i++) {
        fields[i] = strtok_r(i == 0 ? line : NULL, " ", &rest);
    }
    if (!fields[3] || !fields[4]) {
        return cpus;
    }
    unescape(fields[3]);
    unescape(fields[4]);
    return cap_by_hierarchy(cpus, root, fields[4], fields[3], is_v2);
}

size_t system_cap_by_quota(size_t cpus, const char *root) {
    char line[PATH_BYTES];
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    while (read_line(mounts, line, sizeof line)) {
        cpus = cap_by_mount(cpus, root, line);
    }
    close_file(mounts);
    return cpus;
}

size_t system_cpu_count(void) {
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    size_t cpus = online > 0 ? (size_t)online : 1;
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        cpus = (size_t)CPU_COUNT(&allowed);
    }
    cpus = system_cap_by_quota(cpus, "");
#endif
    return cpus;
}

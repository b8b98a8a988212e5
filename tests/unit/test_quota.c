/* Control groups, in a made-up /proc and /sys. The lines are in the forms of cgroups(7) and proc(5). */
#include "unit.h"

#include "core/base/os/system.h"

#include <stdlib.h>
#include <unistd.h>

#define CPUS 64
#define V1_MOUNTS(top)                                                                                                 \
    "30 25 0:26 " top " /sys/fs/cgroup/cpuset rw,relatime shared:8 - cgroup cgroup rw,cpuset\n"                        \
    "31 25 0:27 " top " /sys/fs/cgroup/cpu,cpuacct rw,relatime shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
#define V1_GROUPS "12:cpuset:/other\n4:cpu,cpuacct:/jobs/42\n0::/\n"
#define V1_QUOTA(group, microseconds)                                                                                  \
    {"sys/fs/cgroup/cpu,cpuacct" group "/cpu.cfs_quota_us", microseconds "\n"}, {                                      \
        "sys/fs/cgroup/cpu,cpuacct" group "/cpu.cfs_period_us", "100000\n"                                             \
    }
#define V2_MOUNT "28 22 0:25 / /sys/fs/my\\040groups rw,nosuid - cgroup2 cgroup2 rw,nsdelegate\n"

typedef struct file {
    const char *path;
    const char *text;
} file;

static const struct {
    size_t cpus;
    const char *mounts;
    const char *groups;
    file files[7];
} machines[] = {
    {3, V1_MOUNTS("/"), V1_GROUPS, {V1_QUOTA("", "-1"), V1_QUOTA("/jobs", "-1"), V1_QUOTA("/jobs/42", "250000")}},
    {2, V1_MOUNTS("/"), V1_GROUPS, {V1_QUOTA("/jobs", "200000"), V1_QUOTA("/jobs/42", "800000")}},
    {CPUS, V1_MOUNTS("/"), V1_GROUPS, {V1_QUOTA("/other", "100000"), V1_QUOTA("/jobs/42", "-1")}},
    /* A container sees its own group as the mount, and may have groups below it. */
    {1, V1_MOUNTS("/jobs/42"), V1_GROUPS, {V1_QUOTA("", "50000")}},
    {4, V1_MOUNTS("/jobs"), V1_GROUPS, {V1_QUOTA("", "900000"), V1_QUOTA("/42", "400000")}},
    {CPUS, V1_MOUNTS("/jobs/4"), V1_GROUPS, {V1_QUOTA("", "100000")}},
    {5,
     V2_MOUNT,
     "0::/a/b\n",
     {{"sys/fs/my groups/a/cpu.max", "50000 10000\n"}, {"sys/fs/my groups/a/b/cpu.max", "max 100000\n"}}},
    {6, V2_MOUNT, "0::/\n", {{"sys/fs/my groups/cpu.max", "600000 100000\n"}}},
    {CPUS, "", "", {{0}}},
};

static void write_file(const char *root, file made) {
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s", root, made.path);
    char *slash = strrchr(path, '/');
    *slash = '\0';
    ck_assert(system_make_folder(path, NULL) == MIAI_OK);
    *slash = '/';
    FILE *stream = fopen(path, "w");
    ck_assert(stream && fputs(made.text, stream) >= 0 && fclose(stream) == 0);
}

/* Also removes the folders above it, as far as they are empty. */
static void remove_file(const char *root, const char *name) {
    char path[1024];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    while (remove(path) == 0 && strlen(path) > strlen(root)) {
        *strrchr(path, '/') = '\0';
    }
}

START_TEST(the_tightest_quota_above_the_process_counts) {
    char root[] = "/tmp/miai-quota-XXXXXX";
    ck_assert(mkdtemp(root));
    write_file(root, (file){"proc/self/mountinfo", machines[_i].mounts});
    write_file(root, (file){"proc/self/cgroup", machines[_i].groups});
    for (const file *each = machines[_i].files; each->path; each++) {
        write_file(root, *each);
    }
    size_t cpus = system_cap_by_quota(CPUS, root);
    for (const file *each = machines[_i].files; each->path; each++) {
        remove_file(root, each->path);
    }
    remove_file(root, "proc/self/mountinfo");
    remove_file(root, "proc/self/cgroup");
    ck_assert_uint_eq(cpus, machines[_i].cpus);
}
END_TEST

UNIT_SUITE(quota) {
    tcase_add_loop_test(tests, the_tightest_quota_above_the_process_counts, 0, sizeof machines / sizeof *machines);
}

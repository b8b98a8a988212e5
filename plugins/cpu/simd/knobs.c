#include "cpu/simd/knobs.h"

#define CHOICES(list) sizeof(list) / sizeof *(list), (list)
#define GEMM_KNOBS 2
#define WINOGRAD_KNOBS 5
#define TILE_KNOB 2 /* which a reproducible session keeps at its default */

static const int64_t splits[] = {0, 1, 2, 3, 4, 8, 16};
static const char *const split_labels[] = {"auto", "1", "2", "3", "4", "8", "16"};
static const int64_t tiles[] = {0, 2, 4, 5};
static const char *const tile_labels[] = {"none", "2x2", "4x4", "5x5"};
static const int64_t passes[] = {0, 8, 12, 16, 24, 32, 48, 64, 128};
static const char *const pass_labels[] = {"auto", "8", "12", "16", "24", "32", "48", "64", "128"};
static const int64_t sharings[] = {SHARING_AUTO, SHARING_ONE, SHARING_ALL};
static const char *const sharing_labels[] = {"auto", "one", "all"};

static const miai_knob knobs[WINOGRAD_KNOBS] = {
    {"column_blocks", CHOICES(splits), split_labels},        {"tasks_per_thread", CHOICES(splits), split_labels},
    {"winograd_tile", CHOICES(tiles), tile_labels},          {"tiles_per_pass", CHOICES(passes), pass_labels},
    {"threads_per_pass", CHOICES(sharings), sharing_labels},
};

static cpu_knobs choose(const builder *b, const miai_node *node, const miai_knob *offered, size_t knob_count,
                        size_t default_tile) {
    int64_t values[WINOGRAD_KNOBS] = {0, 0, (int64_t)default_tile, 0, SHARING_AUTO};
    b->device->host->choose(b->device->host, node, offered, knob_count, values);
    values[TILE_KNOB] = b->device->host->reproducible ? (int64_t)default_tile : values[TILE_KNOB];
    return (cpu_knobs){(size_t)values[0], (size_t)values[1], (size_t)values[2], (size_t)values[3],
                       (pass_sharing)values[4]};
}

cpu_knobs choose_gemm_knobs(const builder *b, const miai_node *node) {
    return choose(b, node, knobs, GEMM_KNOBS, 0);
}

cpu_knobs choose_winograd_knobs(const builder *b, const miai_node *node, size_t default_tile) {
    return choose(b, node, knobs, WINOGRAD_KNOBS, default_tile);
}

cpu_knobs choose_winograd_line_knobs(const builder *b, const miai_node *node, size_t default_tile) {
    static const int64_t line_tiles[] = {0, LINE_TILE};
    static const char *const line_labels[] = {"none", "4"};
    const miai_knob own[] = {knobs[0], knobs[1], {knobs[2].name, CHOICES(line_tiles), line_labels}, knobs[3]};
    return choose(b, node, own, sizeof own / sizeof *own, default_tile);
}

/* Zero and infinity have no logarithm, so each has a lane beyond the scale. */
#include "plot.h"

#include "support/html.h"
#include "support/report.h"

#include <math.h>

#define WIDTH 920.0
#define HEIGHT 400.0
#define LEFT 64.0
#define RIGHT (WIDTH - 16)
#define INFINITY_LANE 36.0
#define SCALE_TOP 60.0
#define SCALE_BOTTOM 328.0
#define ZERO_LANE 352.0
#define MOST_TICKS 12
#define LOWEST_POWER (-12) /* smaller errors are drawn at this one */

typedef struct plot {
    FILE *page;
    const cJSON *groups;
    int count;
    int low; /* the powers of ten at the ends of the scale */
    int high;
} plot;

static double error_of(const cJSON *group, const char *key) {
    return cJSON_IsNumber(field(group, key)) ? number_field(group, key) : INFINITY;
}

static void widen_scale(plot *chart, double error) {
    if (error > 0 && isfinite(error)) {
        chart->low = (int)fmax(LOWEST_POWER, fmin(chart->low, floor(log10(error))));
        chart->high = (int)fmax(chart->high, ceil(log10(error)));
    }
}

static double x_of(const plot *chart, int depth) {
    return LEFT + (RIGHT - LEFT) * (depth + 0.5) / chart->count;
}

static double y_of(const plot *chart, double error) {
    if (error == 0 || !isfinite(error)) {
        return error == 0 ? ZERO_LANE : INFINITY_LANE;
    }
    double height = fmax(0, log10(error) - chart->low) / (chart->high - chart->low);
    return SCALE_BOTTOM - (SCALE_BOTTOM - SCALE_TOP) * height;
}

static void draw_level(const plot *chart, double y, const char *kind, const char *label) {
    fprintf(chart->page, "<path class='%s' d='M%g %.1fH%g'/><text x='%g' y='%.1f' text-anchor='end'>%s</text>\n", kind,
            LEFT, y, RIGHT, LEFT - 8, y + 4, label);
}

static void draw_axes(const plot *chart) {
    draw_level(chart, INFINITY_LANE, "grid", "NaN, &#8734;");
    draw_level(chart, ZERO_LANE, "grid", "0");
    for (int power = chart->low; power <= chart->high; power += 1 + (chart->high - chart->low) / MOST_TICKS) {
        char label[16];
        snprintf(label, sizeof label, power ? "1e%d" : "1", power);
        draw_level(chart, y_of(chart, pow(10, power)), "grid", label);
    }
    int stride = 1;
    for (int turn = 0; chart->count > stride * MOST_TICKS; turn++) {
        stride = turn % 3 == 1 ? stride / 2 * 5 : stride * 2; /* 1, 2, 5, 10, ... */
    }
    for (int depth = 0; depth < chart->count; depth += stride) {
        fprintf(chart->page, "<text x='%.1f' y='%g' text-anchor='middle'>%d</text>\n", x_of(chart, depth),
                ZERO_LANE + 22, depth);
    }
    fprintf(chart->page, "<text x='%g' y='%g' text-anchor='middle'>depth, in steps of the tested plan</text>\n",
            (LEFT + RIGHT) / 2, HEIGHT - 6);
}

/* Neighbouring steps may lie on different branches of the graph, so the errors are drawn as dots, not as a line. */
static void draw_groups(const plot *chart) {
    double radius = fmax(1.5, fmin(3.2, (RIGHT - LEFT) / chart->count / 2.5));
    int depth = 0;
    for (const cJSON *group = chart->groups->child; group; group = group->next, depth++) {
        double x = x_of(chart, depth);
        double own = y_of(chart, error_of(group, "local_error"));
        double sum = y_of(chart, error_of(group, "accumulated_error"));
        fprintf(chart->page, "<g><title>%d: ", depth);
        html_fill(chart->page, "{name}", cJSON_GetArrayItem(field(group, "nodes"), 0));
        html_fill(chart->page, "\nlocal {~local_error}, accumulated {~accumulated_error}</title>", group);
        fprintf(chart->page, "<path class='stem' d='M%.1f %.1fV%.1f'/>", x, own, sum);
        fprintf(chart->page, "<circle class='sum' cx='%.1f' cy='%.1f' r='%.1f'/>", x, sum, radius * 1.5);
        fprintf(chart->page, "<circle class='%s' cx='%.1f' cy='%.1f' r='%.1f'/></g>\n",
                cJSON_IsTrue(field(group, "passed")) ? "own" : "bad", x, own, radius);
    }
}

static void mark_blamed(const plot *chart, const cJSON *localisation) {
    int depth = (int)number_field(localisation, "depth");
    const cJSON *fault = field(localisation, "fault");
    const cJSON *nodes = field(fault ? fault : cJSON_GetArrayItem(chart->groups, depth), "nodes");
    double x = x_of(chart, depth);
    bool on_left = x < WIDTH / 2;
    fprintf(chart->page, "<path class='mark' d='M%.1f 6V%g'/><text class='mark' x='%.1f' y='17' text-anchor='%s'>%s", x,
            ZERO_LANE, x + (on_left ? 6 : -6), on_left ? "start" : "end",
            fault ? "first fault: " : "first beyond the tolerance: ");
    html_fill(chart->page, "{name}</text>\n", cJSON_GetArrayItem(nodes, 0));
}

void check_plot_write(FILE *page, const cJSON *localisation, double tolerance) {
    plot chart = {.page = page, .groups = field(localisation, "groups"), .low = -7, .high = -3};
    chart.count = cJSON_GetArraySize(chart.groups);
    widen_scale(&chart, tolerance);
    for (const cJSON *group = chart.groups->child; group; group = group->next) {
        widen_scale(&chart, error_of(group, "local_error"));
        widen_scale(&chart, error_of(group, "accumulated_error"));
    }
    fprintf(page, "<svg viewBox='0 0 %g %g' role='img' aria-label='Error against depth'>\n", WIDTH, HEIGHT);
    draw_axes(&chart);
    draw_level(&chart, y_of(&chart, tolerance), "limit", "");
    if (cJSON_IsNumber(field(localisation, "depth"))) {
        mark_blamed(&chart, localisation);
    }
    draw_groups(&chart);
    fprintf(page,
            "</svg>\n<p class='legend'><span><i class='own'></i>local: the step on the expected inputs</span>"
            "<span><i class='bad'></i>local, failed</span>"
            "<span><i class='sum'></i>accumulated: on the tested side's values</span>"
            "<span><i class='limit'></i>tolerance, %g</span></p>\n",
            tolerance);
}

#include "core/formats/katago/metrics.h"

#include "core/base/error.h"

/* The largest errors that KataGo's own test allows its float32 backends. Here they bound half precision. */
#define LIMIT_PERCENT 1.35
#define LIMIT_POINTS 0.9
#define LIMIT_DIVERGENCE 0.0012
#define LIMIT_OWNERSHIP 0.054

#define SCORE_CHANNEL 0
#define LEAD_CHANNEL 2

typedef struct metric_head {
    const char *name;
    const char *unit;
    const char *kind;
    double scale;
    double half_limit;
} metric_head;

static cJSON *add_metric(json_builder *json, cJSON *list, metric_head head) {
    cJSON *metric = json_add_object(json, list, NULL);
    json_add_text(json, metric, "name", head.name);
    json_add_text(json, metric, "unit", head.unit);
    json_add_text(json, metric, "kind", head.kind);
    json_add_number(json, metric, "scale", head.scale);
    json_add_number(json, json_add_object(json, metric, "limits"), "half", head.half_limit);
    json_add_array(json, metric, "from");
    return metric;
}

static cJSON *add_part(json_builder *json, cJSON *metric, const char *output) {
    cJSON *part = json_add_object(json, cJSON_GetObjectItemCaseSensitive(metric, "from"), NULL);
    json_add_text(json, part, "output", output);
    return part;
}

static void add_channel(json_builder *json, cJSON *metric, const char *output, int channel) {
    json_add_number(json, add_part(json, metric, output), "channel", channel);
}

/* An output's first plane, at the points that are on the board. */
static void add_board(json_builder *json, cJSON *metric, const char *output) {
    cJSON *part = add_part(json, metric, output);
    json_add_number(json, part, "channel", 0);
    cJSON *mask = json_add_object(json, part, "mask");
    json_add_text(json, mask, "input", "spatial");
    json_add_number(json, mask, "channel", 0);
}

static void add_moves(json_builder *json, cJSON *metric) {
    add_board(json, metric, "policy");
    add_channel(json, metric, "policy_pass", 0);
}

static void add_outcomes(json_builder *json, cJSON *metric) {
    static const double win_loss_no_result[] = {1, 0, 0.5};
    add_part(json, metric, "value");
    json_add(json, metric, "weights", cJSON_CreateDoubleArray(win_loss_no_result, COUNT_OF(win_loss_no_result)));
}

void katago_add_metrics(json_builder *json, cJSON *hints, double score_multiplier, double lead_multiplier) {
    const metric_head win_rate = {"win rate", "%", "expectation", 100, LIMIT_PERCENT};
    const metric_head score = {"score", "points", "scaled", score_multiplier, LIMIT_POINTS};
    const metric_head lead = {"lead", "points", "scaled", lead_multiplier, LIMIT_POINTS};
    const metric_head top_move = {"top move", "%", "top_choice", 100, LIMIT_PERCENT};
    const metric_head divergence = {"policy divergence", "nats", "divergence", 1, LIMIT_DIVERGENCE};
    const metric_head ownership = {"ownership", "", "tanh", 1, LIMIT_OWNERSHIP};

    cJSON *list = json_add_array(json, hints, "readouts");
    add_outcomes(json, add_metric(json, list, win_rate));
    add_channel(json, add_metric(json, list, score), "score_value", SCORE_CHANNEL);
    add_channel(json, add_metric(json, list, lead), "score_value", LEAD_CHANNEL);
    add_moves(json, add_metric(json, list, top_move));
    add_moves(json, add_metric(json, list, divergence));
    add_board(json, add_metric(json, list, ownership), "ownership");
}

/* The metrics by which `check` compares a KataGo network's outputs, such as win rate and score. */
#ifndef MIAI_FORMATS_KATAGO_METRICS_H
#define MIAI_FORMATS_KATAGO_METRICS_H

#include "core/base/json.h"

/* Adds the metrics to `hints`, which is metadata.miai, under the key "readouts". */
void katago_add_metrics(json_builder *json, cJSON *hints, double score_multiplier, double lead_multiplier);

#endif

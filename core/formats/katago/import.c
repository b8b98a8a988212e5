/* The KataGo importer: the file's header, the outline of its trunk, and the metadata. See docs/katago.md. */
#include "core/base/error.h"
#include "core/base/os/c_locale.h"
#include "core/formats/importer.h"
#include "core/formats/katago/blocks.h"
#include "core/formats/katago/board.h"
#include "core/formats/katago/full_board.h"
#include "core/formats/katago/heads.h"
#include "core/formats/katago/layers.h"
#include "core/formats/katago/metrics.h"
#include "core/formats/katago/transformer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define OLDEST_VERSION 8
#define NEWEST_VERSION 17
#define SPATIAL_FEATURES 22
#define GLOBAL_FEATURES 19
#define META_FEATURES 192
#define USUAL_BOARD 19
#define FULL_BOARD_KEY "katago.full_board"

/* The output multipliers in the file's order, with the values that hold before version 13. */
static const struct {
    const char *name;
    double implied;
} multipliers[] = {{"td_score", 20},
                   {"score_mean", 20},
                   {"score_stdev", 20},
                   {"lead", 20},
                   {"variance_time", 40},
                   {"shortterm_value_error", 0.25},
                   {"shortterm_score_error", 30}};

enum {
    MULTIPLIER_SCORE_MEAN = 1,
    MULTIPLIER_LEAD = 3
};

/* What goes into the metadata. */
typedef struct net_facts {
    char name[KATAGO_LIMIT_TOKEN + 1];
    int64_t version;
    double multipliers[COUNT_OF(multipliers)];
    int64_t meta_encoder_version;
    bool pass_alive;
    bool full_board;
    int64_t blocks;
    int64_t channels;
    int64_t policy_channels;
    int64_t score_channels;
} net_facts;

static int64_t read_version(katago_reader *in) {
    int64_t version = katago_integer(in, "the version");
    if (version < OLDEST_VERSION || version > NEWEST_VERSION) {
        graph_fail(in->g, MIAI_ERROR_MODEL,
                   "this KataGo network has version %" PRId64 ", and this miai reads versions %d to %d; %s", version,
                   OLDEST_VERSION, NEWEST_VERSION,
                   version > NEWEST_VERSION ? "upgrade miai to run it"
                                            : "older networks take other input features, so use a newer network");
    }
    return version;
}

static void read_header(katago_reader *in, net_facts *facts) {
    const char *name = katago_token(in, "the network's name");
    memcpy(facts->name, name, strlen(name) + 1);
    facts->version = read_version(in);
    katago_expect(in, "the number of spatial features", SPATIAL_FEATURES);
    katago_expect(in, "the number of global features", GLOBAL_FEATURES);
    for (size_t i = 0; i < COUNT_OF(multipliers); i++) {
        facts->multipliers[i] =
            facts->version >= 13 ? katago_positive_real(in, "an output's multiplier") : multipliers[i].implied;
    }
    if (facts->version < 15) {
        return;
    }
    facts->meta_encoder_version = katago_integer(in, "the metadata encoder's version");
    if (facts->meta_encoder_version != 0 && facts->meta_encoder_version != 1) {
        katago_fail(in, MIAI_ERROR_MODEL,
                    "the metadata encoder has version %" PRId64 ", and this miai reads 0 and 1; upgrade miai to run it",
                    facts->meta_encoder_version);
    }
    facts->pass_alive = katago_flag(in, "the pass-alive flag");
    katago_reserved(in, 6);
}

/* Says whether the trunk ends in an RMS norm. */
static bool read_trunk_header(katago_net *net, net_facts *facts) {
    katago_reader *in = &net->in;
    katago_enter(in, "trunk");
    katago_label(net);
    facts->blocks = katago_size(in, "the number of blocks", KATAGO_LIMIT_BLOCKS);
    facts->channels = katago_size(in, "the number of channels", KATAGO_LIMIT_WIDTH);
    for (int i = 0; i < 4; i++) {
        katago_integer(in, "a nominal width"); /* each layer states its real one */
    }
    if (net->version < 15) {
        return false;
    }
    bool rms_tip = katago_flag(in, "the flag for a final RMS norm");
    katago_reserved(in, 5);
    return rms_tip;
}

static int64_t board_dim(graph *g, const char *name) {
    int64_t symbol = dim_symbol(&g->dims, name);
    dim_set_default(&g->dims, symbol, USUAL_BOARD);
    return symbol;
}

static const miai_node *vector_input(graph *g, const char *name, int64_t width) {
    return graph_input(g, name, MIAI_F32, 2, (const int64_t[]){dim_symbol(&g->dims, "batch"), width});
}

static const miai_node *read_meta_encoder(katago_net *net, int64_t channels) {
    int64_t width = META_FEATURES;
    katago_enter(&net->in, "metadata encoder");
    katago_label(net);
    katago_expect(&net->in, "the number of metadata features", width);
    const miai_node *x = vector_input(net->g, "meta", width);
    x = katago_dense(net, x, &width, KATAGO_ANY_WIDTH);
    x = katago_dense(net, x, &width, KATAGO_ANY_WIDTH);
    return katago_matrix(net, x, width, channels);
}

static const miai_node *read_stem(katago_net *net, const net_facts *facts) {
    graph *g = net->g;
    int64_t shape[] = {dim_symbol(&g->dims, "batch"), SPATIAL_FEATURES, 0, 0};
    shape[2] = board_dim(g, "height");
    shape[3] = board_dim(g, "width");
    const miai_node *spatial = graph_input(g, "spatial", MIAI_F32, 4, shape);
    const miai_node *global = vector_input(g, "global", GLOBAL_FEATURES);
    katago_describe_board(net, spatial);

    katago_linear conv = katago_read_conv(net, SPATIAL_FEATURES, facts->channels);
    const miai_node *vector = katago_matrix(net, global, GLOBAL_FEATURES, facts->channels);
    if (facts->meta_encoder_version) {
        vector = build_binary(g, MIAI_OP_ADD, vector, read_meta_encoder(net, facts->channels));
    }
    return katago_add_vector(net, katago_apply(net, &conv, spatial), vector);
}

static const miai_node *read_trunk(katago_net *net, net_facts *facts) {
    bool rms_tip = read_trunk_header(net, facts);
    katago_stream trunk = {.node = read_stem(net, facts), .width = facts->channels};
    katago_blocks(net, &trunk, facts->blocks);
    katago_enter(&net->in, "end of the trunk");
    return rms_tip ? katago_rms_tip(net, &trunk) : katago_preactivate(net, &trunk);
}

static void read_network(katago_net *net, const blob *file, net_facts *facts) {
    katago_open(&net->in, file, net->g);
    read_header(&net->in, facts);
    net->version = facts->version;
    const miai_node *trunk = read_trunk(net, facts);
    facts->policy_channels = katago_policy_head(net, trunk, facts->channels);
    facts->score_channels = katago_value_head(net, trunk, facts->channels);
    katago_enter(&net->in, "after the last layer");
    katago_close(&net->in);
}

/* Real features are mostly zeros and ones. Dense noise would drive a trained network far out of its usual range. */
static void add_sample_hints(json_builder *json, cJSON *hints, const net_facts *facts) {
    cJSON *samples = json_add_object(json, hints, "samples");
    cJSON *spatial = json_add_object(json, samples, "spatial");
    json_add_number(json, spatial, "ones", 0.02);
    json_add_number(json, spatial, "mask_channel", 0);
    json_add_number(json, json_add_object(json, samples, "global"), "ones", 0.1);
    if (facts->meta_encoder_version) {
        json_add_number(json, json_add_object(json, samples, "meta"), "ones", 0.05);
    }
}

static cJSON *make_metadata(const graph *g, const net_facts *facts, miai_error *error) {
    json_builder json = json_begin();
    cJSON *katago = json_add_object(&json, json.root, "katago");
    json_add_text(&json, katago, "name", facts->name);
    json_add_number(&json, katago, "version", (double)facts->version);
    cJSON *factors = json_add_object(&json, katago, "multipliers");
    for (size_t i = 0; i < COUNT_OF(multipliers); i++) {
        json_add_number(&json, factors, multipliers[i].name, facts->multipliers[i]);
    }
    json_add_number(&json, katago, "meta_encoder_version", (double)facts->meta_encoder_version);
    json_add_bool(&json, katago, "pass_alive", facts->pass_alive);
    json_add_number(&json, katago, "blocks", (double)facts->blocks);
    json_add_number(&json, katago, "channels", (double)facts->channels);
    json_add_number(&json, katago, "policy_channels", (double)facts->policy_channels);
    json_add_number(&json, katago, "score_channels", (double)facts->score_channels);
    json_add_bool(&json, katago, "full_board", facts->full_board);
    cJSON *hints = json_add_object(&json, json.root, "miai");
    json_add_bool(&json, hints, "independent_rows", true);
    add_sample_hints(&json, hints, facts);
    cJSON *finite = json_add_array(&json, hints, "finite_outputs");
    for (size_t i = 0; i < g->result_count; i++) {
        json_add_text(&json, finite, NULL, g->outputs[i].name);
    }
    katago_add_metrics(&json, hints, facts->multipliers[MULTIPLIER_SCORE_MEAN], facts->multipliers[MULTIPLIER_LEAD]);
    return json_finish(&json, error);
}

/* The key's value at loading picks the model's own graph. A session that sets the other value gets the other graph. */
static miai_status add_both_graphs(const katago_net *net, bool full_board, network *result, miai_error *error) {
    miai_error cause;
    graph *unmasked = katago_full_board_graph(net, &cause);
    if (!unmasked) {
        return error_copy(error, &cause);
    }
    result->alternative =
        (graph_alternative){FULL_BOARD_KEY, full_board ? "false" : "true", full_board ? net->g : unmasked};
    result->graph = full_board ? unmasked : net->g;
    return MIAI_OK;
}

static miai_status read_katago(const import_source *source, network *result, miai_error *error) {
    const char *full_board = source->option ? source->option(source->option_user, FULL_BOARD_KEY) : NULL;
    net_facts facts = {.full_board = full_board && strcmp(full_board, "true") == 0};
    katago_net net = {.g = result->graph};
    void *locale = system_use_c_locale();
    read_network(&net, source->bytes, &facts);
    system_restore_locale(locale);

    net.g->scope = NULL;
    for (size_t i = 0; i < net.blob_count; i++) {
        blob_release(net.blobs[i]);
    }
    free((void *)net.blobs);
    arena_free(&net.memory);

    miai_status status = graph_status(net.g, error);
    status = status == MIAI_OK ? add_both_graphs(&net, facts.full_board, result, error) : status;
    if (status != MIAI_OK) {
        return status;
    }
    result->name = strdup(facts.name);
    result->metadata = make_metadata(result->graph, &facts, error);
    return result->name && result->metadata ? MIAI_OK : error_no_memory(error);
}

static const miai_option options[] = {
    {"full_board", "true|false", "every board fills its tensor, so masks are left out and a padded board is an error"},
    {NULL, NULL, NULL}};

const importer katago_importer = {.name = "katago",
                                  .description = "a KataGo network (.bin.gz, .txt.gz, .bin or .txt)",
                                  .options = options,
                                  .recognises = katago_recognises,
                                  .read = read_katago};

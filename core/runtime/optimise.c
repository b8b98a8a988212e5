#include "core/runtime/optimise.h"

#include "core/passes/affine.h"
#include "core/passes/patterns/qdq.h"
#include "core/passes/simplify.h"
#include "core/passes/stages/offsets.h"
#include "core/passes/stages/unchanged.h"
#include "core/passes/widen.h"

graph *optimise_fragment(const graph *g, bool fuses, miai_error *error) {
    graph *simplified = pass_simplify(g, NULL, error);
    if (!simplified || !fuses) {
        return simplified;
    }
    graph *fused = pass_fold_affine(simplified, error);
    graph_free(simplified);
    return fused;
}

graph *optimise_model_graph(const graph *loaded, fusion_level level, miai_error *error) {
    graph *wide = pass_split_offsets(pass_drop_unchanged(pass_widen(loaded, error), error), error);
    wide = level == FUSES_QDQ ? pass_fuse_qdq(wide, error) : wide;
    graph *optimised = wide ? optimise_fragment(wide, level != FUSES_NOTHING, error) : NULL;
    graph_free(wide);
    return optimised;
}

miai_status find_stages(const graph *g, staging **cut, bool *decides_shape, miai_error *error) {
    miai_status status = pass_stage(g, cut, error);
    return status == MIAI_OK && !*cut ? find_deciding_inputs(g, decides_shape, error) : status;
}

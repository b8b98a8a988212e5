#include "core/runtime/optimise.h"

#include "core/passes/affine.h"
#include "core/passes/compress.h"
#include "core/passes/patterns/qdq.h"
#include "core/passes/patterns/varying.h"
#include "core/passes/simplify.h"
#include "core/passes/stages/offsets.h"
#include "core/passes/stages/unchanged.h"
#include "core/passes/widen.h"

/* Expanded weights can absorb a scale, and compressed ones cannot. So for the same bits on every backend, the weights
 * that one declines are expanded only after that folding. */
static graph *simplify_and_fuse(const graph *g, bool fuses, const backend_list *backends, miai_error *error) {
    graph *simplified = pass_expand_declined(pass_simplify(g, NULL, error), g->reproducible ? NULL : backends, error);
    if (!simplified || !fuses) {
        return simplified;
    }
    graph *fused = pass_fold_affine(simplified, error);
    graph_free(simplified);
    return pass_expand_declined(fused, g->reproducible ? backends : NULL, error);
}

graph *optimise_fragment(const graph *g, bool fuses, bool reproducible, miai_error *error) {
    graph marked = *g; /* a shallow copy, which the passes only read */
    marked.reproducible = reproducible;
    return simplify_and_fuse(&marked, fuses, NULL, error);
}

graph *optimise_model_graph(const graph *loaded, fusion_level level, const backend_list *backends, bool pages_out,
                            bool reproducible, miai_error *error) {
    graph *wide = pass_widen(loaded, error);
    if (wide) {
        wide->reproducible = reproducible;
    }
    /* These two come before any pass that folds weights. */
    wide = level == FUSES_QDQ ? pass_fuse_qdq(wide, error) : wide;
    wide = level != FUSES_NOTHING ? pass_compress(wide, backends, error) : wide;
    wide = pass_split_offsets(pass_drop_unchanged(wide, error), error);
    if (!wide) {
        return NULL;
    }
    wide->pages_out = pages_out;
    graph *optimised = simplify_and_fuse(wide, level != FUSES_NOTHING, backends, error);
    graph_free(wide);
    if (optimised && reproducible && note_varying_operands(optimised, error) != MIAI_OK) {
        graph_free(optimised);
        return NULL;
    }
    if (optimised) {
        optimised->pages_out = false; /* each plan would do it again */
    }
    return optimised;
}

miai_status find_stages(const graph *g, staging **cut, bool *decides_shape, miai_error *error) {
    miai_status status = pass_stage(g, cut, error);
    return status == MIAI_OK && !*cut ? find_deciding_inputs(g, decides_shape, error) : status;
}

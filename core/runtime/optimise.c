#include "core/runtime/optimise.h"

#include "core/passes/affine.h"
#include "core/passes/branches.h"
#include "core/passes/simplify.h"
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

graph *optimise_model_graph(const graph *loaded, bool fuses, miai_error *error) {
    graph *wide = pass_widen(loaded, error);
    graph *selected = wide ? pass_select_branches(wide, error) : NULL;
    graph_free(wide);
    graph *optimised = selected ? optimise_fragment(selected, fuses, error) : NULL;
    graph_free(selected);
    return optimised;
}

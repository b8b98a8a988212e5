/* Graphs of kernel nodes. A node copies its arguments when it is added, and its memory must exist at each launch. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

struct CUgraphNode_st {
    CUgraphNode added_before;
    launch kernel;
    bool is_placed;
    size_t dependency_count;
    CUgraphNode dependencies[];
};

struct CUgraph_st {
    object base;
    CUgraphNode last_added;
    size_t node_count;
};

struct CUgraphExec_st {
    object base;
    launch *kernels;
    size_t kernel_count;
};

CUresult cuGraphCreate(CUgraph *phGraph, unsigned flags) {
    ENTER_HEALTHY();
    REQUIRE(flags == 0, "%s takes no flags", __func__);
    *phGraph = emulator_object_new("graph", sizeof **phGraph, context);
    return CUDA_SUCCESS;
}

static bool has_node(CUgraph graph, CUgraphNode node) {
    CUgraphNode each = graph->last_added;
    while (each && each != node) {
        each = each->added_before;
    }
    return each != NULL;
}

/* cuda.h now gives this name to a later version, which older drivers lack. */
#undef cuGraphAddKernelNode
EXPORT CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                                     size_t numDependencies, const CUDA_KERNEL_NODE_PARAMS_v1 *nodeParams);

CUresult cuGraphAddKernelNode(CUgraphNode *phGraphNode, CUgraph hGraph, const CUgraphNode *dependencies,
                              size_t numDependencies, const CUDA_KERNEL_NODE_PARAMS_v1 *nodeParams) {
    ENTER_HEALTHY();
    EXPECT(hGraph, "graph");
    CUgraphNode self = allocate(sizeof *self + numDependencies * sizeof(CUgraphNode));
    /* The result may be written before the dependencies are read. */
    *phGraphNode = self;
    for (size_t i = 0; i < numDependencies; i++) {
        REQUIRE(has_node(hGraph, dependencies[i]), "a node depends on one that is not in its graph");
        self->dependencies[self->dependency_count++] = dependencies[i];
    }
    describe_launch(&self->kernel, nodeParams, __func__);
    self->added_before = hGraph->last_added;
    hGraph->last_added = self;
    hGraph->node_count++;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    ENTER();
    DESTROY(hGraph, "graph");
    for (CUgraphNode each = hGraph->last_added, next = NULL; each; each = next) {
        next = each->added_before;
        free(each);
    }
    return context->sticky_error;
}

static bool is_ready(CUgraphNode node) {
    bool ready = !node->is_placed;
    for (size_t i = 0; i < node->dependency_count; i++) {
        ready &= node->dependencies[i]->is_placed;
    }
    return ready;
}

/* Of the nodes that are ready the latest goes first, so that a missing dependency shows. */
CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    ENTER_HEALTHY();
    EXPECT(hGraph, "graph");
    REQUIRE(flags == 0, "%s takes no flags here", __func__);
    if (emulator_has_fault("no_graph_memory", NULL)) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    CUgraphExec self = emulator_object_new("graph executable", sizeof *self, context);
    self->kernels = allocate((hGraph->node_count + 1) * sizeof *self->kernels);
    for (CUgraphNode each = hGraph->last_added; each; each = each->added_before) {
        each->is_placed = false;
    }
    for (CUgraphNode each = hGraph->last_added; each;) {
        if (is_ready(each)) {
            each->is_placed = true;
            self->kernels[self->kernel_count++] = each->kernel;
            each = hGraph->last_added;
        } else {
            each = each->added_before;
        }
    }
    emulator_log("instantiate %zu", self->kernel_count);
    *phGraphExec = self;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    ENTER();
    DESTROY(hGraphExec, "graph executable");
    free(hGraphExec->kernels);
    return context->sticky_error;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    ENTER_HEALTHY();
    EXPECT(hGraphExec, "graph executable");
    emulator_log("graph %zu", hGraphExec->kernel_count);
    for (size_t i = 0; i < hGraphExec->kernel_count; i++) {
        enqueue_launch(hStream, &hGraphExec->kernels[i], "replay");
    }
    return CUDA_SUCCESS;
}

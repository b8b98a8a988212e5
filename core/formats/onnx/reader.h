/* The state of reading one model, which the importer's files share. Converters see only convert.h. */
#ifndef MIAI_FORMATS_ONNX_READER_H
#define MIAI_FORMATS_ONNX_READER_H

#include "core/formats/onnx/narrow.h"
#include "core/formats/onnx/refusals.h"
#include "core/formats/onnx/tensor.h"
#include "core/graph/build.h"

typedef struct onnx_site onnx_site;

/* An input or output that is a sequence, an optional, or both. */
typedef struct container_note container_note;
struct container_note {
    const char *name;
    bool is_sequence;
    bool is_optional;
    const container_note *next;
};

typedef struct onnx_reader {
    graph *g;
    onnx_file file;
    map functions; /* by onnx_function_key */
    map constants; /* by the address of their message, since each call of a function meets them again */
    refusal_list refusals;
    const container_note *containers;
    bool ties_labels;      /* axes of one label share one symbol, so a run must give them one size */
    size_t visits;         /* nodes read so far, with each call of a function counted anew */
    uint64_t stream_count; /* streams of random numbers so far */
} onnx_reader;

typedef struct onnx_sequence onnx_sequence;

/* What a name stands for. All fields are zero if its node was refused. Readers of the value then fail silently. */
typedef struct onnx_value {
    const miai_node *node;          /* a tensor */
    const onnx_sequence *sequence;  /* or else a sequence */
    const miai_node *present;       /* of an optional: a bool scalar. If it is false, the above are placeholders */
    const Pb__Tensor *stored;       /* an initializer that nothing has read yet */
    const Pb__SparseTensor *sparse; /* of which `stored` is the values, or NULL */
    const onnx_site *withheld;      /* the node whose converter left this output out */
    bool omitted;                   /* an input of a function that the call leaves out */
    Pb__Shape *declared;            /* for the result of an If, the shape that its branches declare; otherwise NULL */
    const narrow_type *narrow;      /* the tensor's type in the file, if miai holds that in a wider one */
} onnx_value;

static inline bool value_exists(onnx_value value) {
    return value.node || value.sequence;
}

/* What must hold in each iteration of a loop. */
typedef struct requirement requirement;
struct requirement {
    const miai_node *met;
    const char *message;
    size_t number; /* counted from 1 */
    const requirement *previous;
};

typedef struct requirement_list {
    const requirement *last;
} requirement_list;

/* A graph, a branch of an If, a loop's body, or one call of a function. */
typedef struct onnx_scope onnx_scope;
struct onnx_scope {
    onnx_reader *reader;
    const onnx_scope *parent;
    int depth;
    int opset;
    const char *prefix; /* starts each name, to tell the calls of a function apart */
    map values;
    bool sees_parent; /* a branch does, and a function does not */

    const onnx_site *call; /* in a function: what gives its attributes */
    const Pb__Function *function;

    const miai_node *condition; /* in a branch that only a plan can choose */
    bool taken_if;

    const miai_node *loop_index; /* in the scope of a loop's iteration: its number */
    requirement_list *loop_requires;
};

typedef struct onnx_attribute {
    const char *name;
    const Pb__Attribute *value;
    bool was_read;
} onnx_attribute;

/* One node in one scope. A node of a function has a site for each call. */
struct onnx_site {
    onnx_scope *scope;
    const Pb__Node *message;
    const char *op; /* with its domain, unless that is the default one */
    const char *title;
    onnx_attribute *attributes;
    size_t attribute_count;
    const narrow_type *narrow; /* of its results */
};

/* These functions record their failures in the graph. */

bool reader_failed(const onnx_reader *reader);

/* Passes on an allocation's result, and records if it failed. */
void *reader_checked(onnx_reader *reader, void *memory);
void *reader_alloc(onnx_reader *reader, size_t count, size_t size);

/* Names go into JSON reports, so they must be UTF-8, as ONNX demands. */
bool reader_check_name(onnx_reader *reader, const char *name);

/* A scope inside `parent`, whose values the caller frees. */
onnx_scope scope_inside(const onnx_scope *parent);
void scope_define(onnx_scope *scope, const char *name, onnx_value value);
void scope_define_initializers(onnx_scope *scope, const Pb__Graph *message);

/* Looks a name up. An initializer becomes a constant node when it is first read. */
onnx_value scope_read(const onnx_scope *scope, const char *name);

/* Makes a run that reaches this scope fail with `message`, unless the bool scalar `met` holds. Borrows the message.
 * Returns false, and does nothing, if every run would fail. */
bool scope_require(const onnx_scope *scope, const miai_node *met, const char *message);

#endif

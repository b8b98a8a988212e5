/* The op table. Validation, the manifest's schema, docs/ops.md and the conformance cases follow from it. */
#ifndef MIAI_GRAPH_OPS_H
#define MIAI_GRAPH_OPS_H

#include <miai/backend.h>

#define OP_FIRST MIAI_OP_ABS /* where a loop over the ops that compute something starts; op_count() ends it */
#define OP_CAPACITY 128      /* the size of an array that is indexed by op */

#define TYPE_BIT(dtype) (1U << (dtype))
#define TYPES_FLOAT (TYPE_BIT(MIAI_F32) | TYPE_BIT(MIAI_F16) | TYPE_BIT(MIAI_BF16) | TYPE_BIT(MIAI_F64))
#define TYPES_SIGNED (TYPE_BIT(MIAI_I8) | TYPE_BIT(MIAI_I16) | TYPE_BIT(MIAI_I32) | TYPE_BIT(MIAI_I64))
#define TYPES_UNSIGNED (TYPE_BIT(MIAI_U8) | TYPE_BIT(MIAI_U16) | TYPE_BIT(MIAI_U32) | TYPE_BIT(MIAI_U64))
#define TYPES_INTEGER (TYPES_SIGNED | TYPES_UNSIGNED)
#define TYPES_BYTE (TYPE_BIT(MIAI_I8) | TYPE_BIT(MIAI_U8))
#define TYPES_BITS (TYPES_INTEGER | TYPE_BIT(MIAI_BOOL))
#define TYPES_NUMBER (TYPES_FLOAT | TYPES_INTEGER)
#define TYPES_ALL (TYPES_NUMBER | TYPE_BIT(MIAI_BOOL))

/* An Attention mask element at or below this replaces the score. Any other is added to the score. */
#define MASK_REPLACES_SCORE (-1e30)

typedef enum attr_kind {
    ATTR_INT,    /* int64_t */
    ATTR_FLAG,   /* int64_t, 0 or 1 */
    ATTR_REAL,   /* double */
    ATTR_INTS,   /* miai_ints */
    ATTR_DTYPE,  /* int64_t, written as a type's name */
    ATTR_CHOICE, /* int64_t, written as one of `choices` */
} attr_kind;

typedef struct attr_spec {
    const char *name;
    attr_kind kind;
    size_t offset;              /* in miai_attrs */
    double fallback;            /* the default of a scalar */
    bool required;              /* unless it is given as an input */
    size_t as_input;            /* if not 0, the position of an input that may give this list instead */
    const char *const *choices; /* ends with NULL */
} attr_spec;

typedef struct shape_job shape_job;

typedef struct op_spec {
    const char *name;
    miai_family family;
    uint32_t types; /* of the data operands, which all have one type */
    size_t min_inputs;
    size_t max_inputs;      /* with those that stand for attributes */
    const attr_spec *attrs; /* ends with a NULL name */
    bool (*shape_rule)(shape_job *job);
    const char *signature; /* the inputs' names */
    const char *meaning;
} op_spec;

unsigned op_count(void);
const op_spec *op_spec_of(miai_op op);
const char *op_name(miai_op op);
bool op_from_name(const char *name, miai_op *op);

/* The family as reports name it, where all elementwise families are "elementwise". */
const char *op_group_name(miai_op op);

/* Always start from these attributes, since not every default is 0. */
miai_attrs op_default_attrs(miai_op op);

/* The member of `attrs` that `spec` describes. */
void *attr_field(miai_attrs *attrs, const attr_spec *spec);
const void *attr_value(const miai_attrs *attrs, const attr_spec *spec);

/* Whether the value, and not just the shape, of the input at `position` decides the result's shape. */
bool op_input_decides_shape(miai_op op, size_t position);

/* Whether the first input is a bool that chooses between the others. */
bool op_has_condition(miai_op op);

/* Whether the op is one of the four that make up a loop. */
bool op_is_loop_part(miai_op op);

/* Whether the op is LSTM, GRU or RNN. */
bool op_is_recurrent(miai_op op);

/* Whether the op copies or chooses elements without computing on them. */
bool op_only_moves(miai_op op);

/* Whether the input at `position` holds indices or lengths, which may be of any integer type. */
bool op_input_is_indices(miai_op op, size_t position);

/* Whether the inputs are two operands and their zero points. Each operand is i8 or u8, and the result is i32. */
bool op_has_zero_points(miai_op op);

/* The type of a node's data operands, which is the type that the table's `types` constrains. */
miai_dtype node_operand_type(const miai_node *node);

/* Floating-point operations, and those of integer GEMMs. A multiply-add counts as two. Shapes must be numbers. */
double node_flops(const miai_node *node);

#endif

/*
 * Converters: each builds one ONNX op from miai's ops. Failure is sticky, as in graph.h, and refuses the model.
 *
 * Sizes may be symbolic, and ONNX may give axes, pads or scales as tensors. So a converter writes its arithmetic on
 * them as nodes (sizes.h). What is constant folds as it is added, and the rest when a plan is made.
 *
 * Nothing is passed over in silence: the model is refused if it has an attribute that the converter did not read, or
 * uses an output that the converter left NULL.
 */
#ifndef MIAI_FORMATS_ONNX_CONVERT_H
#define MIAI_FORMATS_ONNX_CONVERT_H

#include "core/graph/build.h"

/* The newest version of the default domain whose changes the converters know. */
#define ONNX_NEWEST_OPSET 29

/* ONNX Runtime's own ops. The domain has only ever had one version, and ONNX Runtime reads any other as that one. */
#define ONNX_MICROSOFT_DOMAIN "com.microsoft"
#define ONNX_MICROSOFT_OPSET 1

typedef struct narrow_type narrow_type;
typedef struct onnx_site onnx_site;
typedef struct onnx_value onnx_value;

typedef struct onnx_call {
    graph *g;
    int opset;                      /* the version of the op's domain */
    int variant;                    /* from the op's row */
    const miai_node *const *inputs; /* NULL where an optional one is left out; see onnx_input */
    size_t input_count;
    const miai_node **outputs; /* has room for one, even if the node names none */
    size_t output_count;
    onnx_site *site;

    /* The same inputs and outputs for the ops of onnx_find_value_op, which may be sequences or optionals. */
    const onnx_value *values;
    onnx_value *results;
} onnx_call;

/* An op may have several rows, one for each range of opsets: the one with the highest `since` that fits is taken. */
typedef struct onnx_op {
    const char *name;
    int since;         /* the oldest opset in which the op means what the converter builds */
    size_t min_inputs; /* this many are never NULL; none is, if `max_inputs` is SIZE_MAX */
    size_t max_inputs;
    void (*convert)(onnx_call *call);
    int variant;   /* lets rows share a converter; often a miai_op */
    bool any_rank; /* unless set, `convert` is called for each rank that an input may have; see ranks.h */
} onnx_op;

/* Each ends with a NULL name. */
extern const onnx_op onnx_elementwise_ops[];
extern const onnx_op onnx_transcendental_ops[];
extern const onnx_op onnx_quantize_ops[];
extern const onnx_op onnx_activation_ops[];
extern const onnx_op onnx_reduction_ops[];
extern const onnx_op onnx_matmul_ops[];
extern const onnx_op onnx_quantized_gemm_ops[];
extern const onnx_op onnx_einsum_ops[];
extern const onnx_op onnx_norm_ops[];
extern const onnx_op onnx_attention_ops[];
extern const onnx_op onnx_loss_ops[];
extern const onnx_op onnx_shape_ops[];
extern const onnx_op onnx_index_ops[];
extern const onnx_op onnx_select_ops[];
extern const onnx_op onnx_scatter_ops[];
extern const onnx_op onnx_cumulative_ops[];
extern const onnx_op onnx_position_ops[];
extern const onnx_op onnx_random_ops[];
extern const onnx_op onnx_signal_ops[];
extern const onnx_op onnx_sample_ops[];
extern const onnx_op onnx_pad_ops[];
extern const onnx_op onnx_conv_ops[];
extern const onnx_op onnx_pool_ops[];
extern const onnx_op onnx_resize_ops[];
extern const onnx_op onnx_legacy_ops[];
extern const onnx_op onnx_linear_attention_ops[];
extern const onnx_op onnx_recurrent_ops[];

/* The tables of com.microsoft. */
extern const onnx_op onnx_fused_ops[];
extern const onnx_op onnx_microsoft_linear_attention_ops[];
extern const onnx_op onnx_microsoft_quantize_ops[];
extern const onnx_op onnx_microsoft_quantized_gemm_ops[];
extern const onnx_op onnx_qlinear_ops[];
extern const onnx_op onnx_block_quantized_ops[];
extern const onnx_op onnx_microsoft_recurrent_ops[];
extern const onnx_op onnx_transformer_ops[];

/* The row for an op at this opset, or NULL. The default domain is "". `oldest` becomes the first opset that has a row,
 * or 0. */
const onnx_op *onnx_find_op(const char *domain, const char *name, int opset, int *oldest);

/* The same among the ops of the default domain that work on `values`. */
#define ONNX_ONE_RESULT 1 /* the variant of such an op, unless it fills every result */
extern const onnx_op onnx_control_ops[];
extern const onnx_op onnx_sequence_ops[];
const onnx_op *onnx_find_value_op(const char *name, int opset, int *oldest);

/* Converts the node as this op of the default domain, with its own attributes and outputs but with other inputs. They
 * must be what that op's row asks for. Does nothing after a failure. */
void onnx_convert_as(const onnx_call *call, const char *name, int opset, const miai_node *const *inputs,
                     size_t input_count);

/* An attribute that a converter gives to onnx_build_op. */
typedef struct onnx_setting {
    const char *name;
    double real;
    int64_t integer;
    bool is_integer;
} onnx_setting;

/* Like onnx_convert_as, but the op has only the attributes in `settings`, and its first output is returned. */
const miai_node *onnx_build_op(onnx_call *call, const char *name, int opset, const miai_node *const *inputs,
                               size_t input_count, const onnx_setting *settings, size_t setting_count);

/* Says why the node cannot run, such as "mode 'cubic' is not supported", and returns NULL. The importer adds the op's
 * and the node's name. */
#define onnx_refuse(call, ...) graph_fail((call)->g, MIAI_ERROR_MODEL, __VA_ARGS__)
bool onnx_failed(const onnx_call *call);

/* NULL if the input is left out. */
const miai_node *onnx_input(const onnx_call *call, size_t position);

/* The type of narrow.h that an input has, or NULL. A result has that of the first input, unless another is set. */
const narrow_type *onnx_narrow_input(const onnx_call *call, size_t position);
void onnx_set_narrow_result(onnx_call *call, const narrow_type *type);

/* Whether the node gives this output a name. */
bool onnx_wants_output(const onnx_call *call, size_t position);

/* Makes a run fail with the node's name and this message, unless every element of `condition` is true. Use this for
 * what ONNX calls an error, such as an index out of range. */
void onnx_require(onnx_call *call, const miai_node *condition, const char *message);

/* Zeroed memory that lasts until the model is read; NULL after recording a failure. */
void *onnx_scratch(onnx_call *call, size_t count, size_t size);

/* ---- Attributes. One of another type is a failure, and gives the fallback. ---- */

bool onnx_has_attr(const onnx_call *call, const char *name);
void onnx_ignore_attr(onnx_call *call, const char *name); /* for one that cannot change the result */

int64_t onnx_int(onnx_call *call, const char *name, int64_t fallback);
bool onnx_flag(onnx_call *call, const char *name, bool fallback);
double onnx_real(onnx_call *call, const char *name, double fallback);
const char *onnx_text(onnx_call *call, const char *name, const char *fallback);

/* These give an empty list, or NULL, if the attribute is absent. */
miai_ints onnx_ints(onnx_call *call, const char *name);
const char *const *onnx_texts(onnx_call *call, const char *name, size_t *count);
const miai_node *onnx_reals(onnx_call *call, const char *name); /* an f32 vector */
const miai_node *onnx_tensor_attr(onnx_call *call, const char *name);
const miai_node *onnx_sparse_attr(onnx_call *call, const char *name);

/* The index of a string attribute among `choices`, which end with NULL. Any other string is a failure. */
int onnx_choice(onnx_call *call, const char *name, const char *const *choices, int fallback);

/* An attribute that holds one of ONNX's element types. A type that miai lacks is a failure. */
miai_dtype onnx_dtype_attr(onnx_call *call, const char *name, miai_dtype fallback);

/* An axis of a tensor of this rank, counted from 0. One out of range is a failure, and gives 0. */
int onnx_axis(onnx_call *call, int64_t axis, int rank);

#endif

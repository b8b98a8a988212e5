/* Values of any kind: tensors, sequences, and optionals of either. Failure is sticky, as in graph.h. */
#ifndef MIAI_FORMATS_ONNX_VALUES_H
#define MIAI_FORMATS_ONNX_VALUES_H

#include "core/formats/onnx/convert.h"
#include "core/formats/onnx/reader.h"

/* An input of this kind. NULL if it is left out, and after refusing another kind. */
const miai_node *tensor_input(onnx_call *call, size_t position);
const onnx_sequence *sequence_input(onnx_call *call, size_t position);

/* A bool scalar, which is true for a value that is no optional. */
const miai_node *value_presence(graph *g, onnx_value value);

/* A declared type. `tensor` is that of the value, or of its items. */
typedef struct value_type {
    bool is_optional;
    bool is_sequence;
    const Pb__TensorType *tensor; /* NULL for a map, a sequence of sequences and the like */
} value_type;

/* Accepts NULL. */
value_type value_type_of(onnx_reader *reader, const Pb__Type *type);

/* An empty optional for the type in these bytes. */
onnx_value value_absent(onnx_call *call, const uint8_t *type, size_t size);

/* `yes` if the bool scalar holds, else `no`. */
onnx_value value_choose(onnx_call *call, const miai_node *condition, onnx_value yes, onnx_value no);

#endif

#include "type_info.h"

#include "pairs.h"
#include "status.h"

#include <stdlib.h>
#include <string.h>

struct OrtTensorTypeAndShapeInfo {
    ONNXTensorElementDataType type;
    bool has_shape;
    size_t rank;
    int64_t shape[MIAI_MAX_RANK];
    char *labels[MIAI_MAX_RANK]; /* NULL for none */
};

/* One allocation serves as the type of a tensor, a sequence or an optional too. */
struct OrtTypeInfo {
    OrtTensorTypeAndShapeInfo tensor; /* of the value, or of what it holds */
    bool is_sequence;
    bool is_optional;
};

static const ONNXTensorElementDataType element_types[] = {
    [MIAI_F32] = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,     [MIAI_F16] = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
    [MIAI_BF16] = ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, [MIAI_I8] = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
    [MIAI_I16] = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16,     [MIAI_I32] = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,
    [MIAI_I64] = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64,     [MIAI_U8] = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,
    [MIAI_U16] = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16,    [MIAI_U32] = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32,
    [MIAI_U64] = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64,    [MIAI_BOOL] = ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL,
    [MIAI_F64] = ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
};

ONNXTensorElementDataType element_type_of(miai_dtype dtype) {
    return element_types[dtype];
}

bool dtype_of(ONNXTensorElementDataType type, miai_dtype *dtype) {
    for (size_t i = 0; i < sizeof element_types / sizeof *element_types; i++) {
        if (element_types[i] == type) {
            *dtype = (miai_dtype)i;
            return true;
        }
    }
    return false;
}

static OrtStatus *type_info_new(miai_dtype dtype, int rank, const int64_t *shape, OrtTypeInfo **out) {
    OrtTypeInfo *info = *out = calloc(1, sizeof *info);
    if (!info) {
        return status_no_memory();
    }
    info->tensor.type = element_type_of(dtype);
    return rank < 0 ? NULL : ort_SetDimensions(&info->tensor, shape, (size_t)rank);
}

OrtStatus *type_info_of_tensor(const miai_tensor *tensor, OrtTypeInfo **out) {
    return type_info_new(tensor->dtype, tensor->rank, tensor->shape, out);
}

OrtStatus *type_info_of_port(const miai_tensor_info *port, bool is_sequence, bool is_optional, OrtTypeInfo **out) {
    OrtStatus *status = type_info_new(port->dtype, port->rank, port->shape, out);
    if (*out) {
        (*out)->is_sequence = is_sequence;
        (*out)->is_optional = is_optional;
    }
    for (int axis = 0; !status && axis < port->rank; axis++) {
        if (port->shape[axis] < 0 && port->dim_labels[axis]) {
            status = text_replace(&(*out)->tensor.labels[axis], port->dim_labels[axis]);
        }
    }
    if (status) {
        ort_ReleaseTypeInfo(*out);
        *out = NULL;
    }
    return status;
}

OrtStatus *ort_CreateTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo **out) {
    *out = calloc(1, sizeof **out);
    if (*out) {
        (*out)->type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    }
    return status_if_null(*out);
}

void ort_ReleaseTensorTypeAndShapeInfo(OrtTensorTypeAndShapeInfo *info) {
    for (size_t axis = 0; info && axis < MIAI_MAX_RANK; axis++) {
        free(info->labels[axis]);
    }
    free(info);
}

void ort_ReleaseTypeInfo(OrtTypeInfo *info) {
    ort_ReleaseTensorTypeAndShapeInfo((OrtTensorTypeAndShapeInfo *)info);
}

OrtStatus *ort_GetOnnxTypeFromTypeInfo(const OrtTypeInfo *info, ONNXType *out) {
    *out = info->is_optional ? ONNX_TYPE_OPTIONAL : info->is_sequence ? ONNX_TYPE_SEQUENCE : ONNX_TYPE_TENSOR;
    return NULL;
}

OrtStatus *ort_GetDenotationFromTypeInfo(const OrtTypeInfo *info, const char **const out, size_t *length) {
    (void)info;
    *out = "";
    *length = 0;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToTensorInfo(const OrtTypeInfo *info, const OrtTensorTypeAndShapeInfo **out) {
    *out = info->is_optional || info->is_sequence ? NULL : &info->tensor;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToMapTypeInfo(const OrtTypeInfo *info, const OrtMapTypeInfo **out) {
    (void)info;
    *out = NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToSequenceTypeInfo(const OrtTypeInfo *info, const OrtSequenceTypeInfo **out) {
    *out = info->is_sequence && !info->is_optional ? (const OrtSequenceTypeInfo *)info : NULL;
    return NULL;
}

OrtStatus *ort_CastTypeInfoToOptionalTypeInfo(const OrtTypeInfo *info, const OrtOptionalTypeInfo **out) {
    *out = info->is_optional ? (const OrtOptionalTypeInfo *)info : NULL;
    return NULL;
}

static OrtStatus *copy_contained(const OrtTypeInfo *info, bool is_sequence, OrtTypeInfo **out) {
    const OrtTensorTypeAndShapeInfo *tensor = &info->tensor;
    miai_tensor_info port = {.rank = tensor->has_shape ? (int)tensor->rank : -1};
    (void)dtype_of(tensor->type, &port.dtype);
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        port.shape[axis] = tensor->shape[axis];
        port.dim_labels[axis] = tensor->labels[axis];
    }
    return type_info_of_port(&port, is_sequence, false, out);
}

OrtStatus *ort_GetSequenceElementType(const OrtSequenceTypeInfo *info, OrtTypeInfo **out) {
    return copy_contained((const OrtTypeInfo *)info, false, out);
}

OrtStatus *ort_GetOptionalContainedTypeInfo(const OrtOptionalTypeInfo *info, OrtTypeInfo **out) {
    return copy_contained((const OrtTypeInfo *)info, ((const OrtTypeInfo *)info)->is_sequence, out);
}

void ort_ReleaseSequenceTypeInfo(OrtSequenceTypeInfo *info) {
    ort_ReleaseTypeInfo((OrtTypeInfo *)info);
}

OrtStatus *ort_SetTensorElementType(OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType type) {
    info->type = type;
    return NULL;
}

OrtStatus *ort_GetTensorElementType(const OrtTensorTypeAndShapeInfo *info, ONNXTensorElementDataType *out) {
    *out = info->type;
    return NULL;
}

static OrtStatus *check_rank(size_t rank) {
    if (rank > MIAI_MAX_RANK) {
        return status_new(ORT_NOT_IMPLEMENTED, "a rank of %zu is past the limit of %d", rank, MIAI_MAX_RANK);
    }
    return NULL;
}

OrtStatus *ort_SetDimensions(OrtTensorTypeAndShapeInfo *info, const int64_t *shape, size_t rank) {
    OrtStatus *status = check_rank(rank);
    if (status) {
        return status;
    }
    for (size_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < -1) {
            return status_new(ORT_INVALID_ARGUMENT, "a dimension must be a size, or -1 if it is not fixed");
        }
        info->shape[axis] = shape[axis];
    }
    info->has_shape = true;
    info->rank = rank;
    return NULL;
}

OrtStatus *ort_SetSymbolicDimensions(OrtTensorTypeAndShapeInfo *info, const char *labels[], size_t count) {
    OrtStatus *status = check_rank(count);
    for (size_t axis = 0; !status && axis < count; axis++) {
        if (axis == info->rank) {
            info->shape[info->rank++] = -1;
        }
        status = text_replace(&info->labels[axis], labels[axis]);
    }
    info->has_shape = true;
    return status;
}

bool ort_TensorTypeAndShape_HasShape(const OrtTensorTypeAndShapeInfo *info) {
    return info->has_shape;
}

OrtStatus *ort_GetDimensionsCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    *out = info->rank;
    return NULL;
}

OrtStatus *ort_GetDimensions(const OrtTensorTypeAndShapeInfo *info, int64_t *shape, size_t room) {
    for (size_t axis = 0; axis < info->rank && axis < room; axis++) {
        shape[axis] = info->shape[axis];
    }
    return NULL;
}

OrtStatus *ort_GetSymbolicDimensions(const OrtTensorTypeAndShapeInfo *info, const char *labels[], size_t room) {
    for (size_t axis = 0; axis < info->rank && axis < room; axis++) {
        labels[axis] = info->labels[axis] ? info->labels[axis] : "";
    }
    return NULL;
}

OrtStatus *ort_GetTensorShapeElementCount(const OrtTensorTypeAndShapeInfo *info, size_t *out) {
    for (size_t axis = 0; axis < info->rank; axis++) {
        if (info->shape[axis] < 0) {
            *out = SIZE_MAX; /* the API's -1 */
            return NULL;
        }
    }
    *out = miai_shape_count((int)info->rank, info->shape);
    return NULL;
}

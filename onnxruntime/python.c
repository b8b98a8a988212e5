/*
 * InferenceSession.run of the Python package: NumPy arrays in, Run, NumPy arrays out. Through ctypes, the calls for
 * each tensor cost more than a small model does.
 *
 * The package hands over the few functions of CPython and NumPy that this needs. So the library is built without their
 * headers, loads into programs that have no Python, and serves every interpreter.
 */
#include "containers.h"
#include "functions.h"
#include "value.h"

#include <stdlib.h>

#define ELEMENT_TYPE_COUNT 17
#define BUFFER_WITH_SHAPE 0x8 /* PyBUF_ND */
#define ARRAY_ROW_MAJOR 0x501 /* NPY_ARRAY_CARRAY: contiguous, aligned and writable */
#define NUMPY_MAX_RANK 64

typedef struct py_object py_object;

/* Py_buffer, of CPython's stable ABI. */
typedef struct py_buffer {
    void *data;
    py_object *owner;
    ptrdiff_t bytes, item_size;
    int is_read_only, rank;
    char *format;
    ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} py_buffer;

/* These three structs are also in python/miai/onnxruntime/_abi.py. */
typedef struct python_interpreter {
    py_object *(*PyList_GetItem)(py_object *list, ptrdiff_t index);
    int (*PyList_SetItem)(py_object *list, ptrdiff_t index, py_object *taken);
    int (*PyObject_GetBuffer)(py_object *object, py_buffer *buffer, int flags);
    void (*PyBuffer_Release)(py_buffer *buffer);
    py_object *(*PyCapsule_New)(void *pointer, const char *name, void (*destroy)(py_object *));
    void *(*PyCapsule_GetPointer)(py_object *capsule, const char *name);
    int (*PyCapsule_IsValid)(py_object *object, const char *name);
    py_object *(*PyErr_NoMemory)(void);
    void *(*PyEval_SaveThread)(void);
    void (*PyEval_RestoreThread)(void *state);
    py_object *PyArray_Type;
    py_object *(*PyArray_New)(py_object *type, int rank, const ptrdiff_t *shape, int numpy_type,
                              const ptrdiff_t *strides, void *data, int item_size, int flags, py_object *parent);
    int (*PyArray_SetBaseObject)(py_object *array, py_object *taken);
    py_object *none;
    const OrtMemoryInfo *memory_info;
    int numpy_types[ELEMENT_TYPE_COUNT];
} python_interpreter;

typedef struct python_tensors {
    size_t count;
    const char *const *names;
    const ONNXTensorElementDataType *types;
} python_tensors;

typedef struct python_call {
    OrtSession *session;
    python_tensors inputs, outputs;
} python_call;

MIAI_EXPORT void miai_python_connect(const python_interpreter *interpreter);
MIAI_EXPORT OrtStatus *miai_python_run(const python_call *call, const OrtRunOptions *options, py_object *arrays,
                                       bool keeps_outputs);

static python_interpreter python;

void miai_python_connect(const python_interpreter *interpreter) {
    python = *interpreter;
}

/* False means that `*status` or a Python exception says why. */
static bool view_array(py_object *array, ONNXTensorElementDataType type, OrtValue **value, OrtStatus **status) {
    if (python.PyCapsule_IsValid(array, NULL)) {
        *value = value_retain(python.PyCapsule_GetPointer(array, NULL));
        return true;
    }
    py_buffer buffer;
    if (python.PyObject_GetBuffer(array, &buffer, BUFFER_WITH_SHAPE) != 0) {
        return false;
    }
    int64_t shape[NUMPY_MAX_RANK];
    for (int axis = 0; axis < buffer.rank; axis++) {
        shape[axis] = buffer.shape[axis];
    }
    *status = ort_CreateTensorWithDataAsOrtValue(python.memory_info, buffer.data, (size_t)buffer.bytes, shape,
                                                 (size_t)buffer.rank, type, value);
    python.PyBuffer_Release(&buffer); /* the caller's list keeps the array alive */
    return !*status;
}

static bool view_arrays(const python_tensors *tensors, py_object *arrays, size_t first, OrtValue **values,
                        OrtStatus **status) {
    for (size_t i = 0; i < tensors->count; i++) {
        py_object *array = python.PyList_GetItem(arrays, (ptrdiff_t)(first + i));
        if (!array || (array != python.none && !view_array(array, tensors->types[i], &values[first + i], status))) {
            return false;
        }
    }
    return true;
}

static void release_owned_value(py_object *capsule) {
    ort_ReleaseValue(python.PyCapsule_GetPointer(capsule, NULL));
}

static py_object *view_tensor(const miai_tensor *tensor, ONNXTensorElementDataType type) {
    ptrdiff_t shape[MIAI_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        shape[axis] = (ptrdiff_t)tensor->shape[axis];
    }
    return python.PyArray_New(python.PyArray_Type, tensor->rank, shape, python.numpy_types[type], NULL,
                              (void *)tensor->data, 0, tensor->data ? ARRAY_ROW_MAJOR : 0, NULL);
}

/* Puts an array in the list that owns the value from now on. False comes with a Python exception. */
static bool hand_over(OrtValue **value, ONNXTensorElementDataType type, py_object *arrays, size_t index) {
    py_object *array = view_tensor(&(*value)->tensor, type);
    if (!array || python.PyList_SetItem(arrays, (ptrdiff_t)index, array) != 0) {
        return false;
    }
    py_object *owner = python.PyCapsule_New(*value, NULL, release_owned_value);
    if (!owner) {
        return false;
    }
    *value = NULL;
    return python.PyArray_SetBaseObject(array, owner) == 0;
}

/* The same, but the list gets the capsule itself. */
static bool hand_over_kept(OrtValue **value, py_object *arrays, size_t index) {
    py_object *owner = python.PyCapsule_New(*value, NULL, release_owned_value);
    *value = owner ? NULL : *value;
    return owner && python.PyList_SetItem(arrays, (ptrdiff_t)index, owner) == 0;
}

/* `arrays` is a list of the inputs and then the outputs, all row-major and of the call's types. An output that is None
 * is replaced by a new array, or with `keeps_outputs` by a capsule of its OrtValue, which may be a later input. The
 * caller holds the GIL, and drops the list after a status or a Python exception. */
OrtStatus *miai_python_run(const python_call *call, const OrtRunOptions *options, py_object *arrays,
                           bool keeps_outputs) {
    size_t first_output = call->inputs.count, count = first_output + call->outputs.count;
    OrtValue **values = (OrtValue **)calloc(count + 1, sizeof(OrtValue *));
    if (!values) {
        python.PyErr_NoMemory();
        return NULL;
    }
    OrtStatus *status = NULL;
    bool ok = view_arrays(&call->inputs, arrays, 0, values, &status) &&
              view_arrays(&call->outputs, arrays, first_output, values, &status);
    if (ok) {
        void *thread = python.PyEval_SaveThread();
        status = run_session(call->session, &(run_request){.options = options,
                                                           .input_names = call->inputs.names,
                                                           .inputs = (const OrtValue *const *)values,
                                                           .input_count = first_output,
                                                           .output_names = call->outputs.names,
                                                           .outputs = values + first_output,
                                                           .output_count = call->outputs.count,
                                                           .keeps_outputs = keeps_outputs});
        python.PyEval_RestoreThread(thread);
        ok = !status;
    }
    for (size_t i = first_output; ok && i < count; i++) {
        if (python.PyList_GetItem(arrays, (ptrdiff_t)i) == python.none) {
            ok = keeps_outputs ? hand_over_kept(&values[i], arrays, i)
                               : hand_over(&values[i], call->outputs.types[i - first_output], arrays, i);
        }
    }
    for (size_t i = 0; i < count; i++) {
        ort_ReleaseValue(values[i]);
    }
    free((void *)values);
    return status;
}

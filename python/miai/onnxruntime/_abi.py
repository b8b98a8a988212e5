"""The part of ONNX Runtime's C API that the package uses, and the structs of onnxruntime/python.c."""

from __future__ import annotations

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_bool,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_void_p,
)
from typing import Any

API_VERSION = 18


class Status(c_void_p):
    """An OrtStatus, which is NULL for success."""


class ApiBase(Structure):
    _fields_ = (("GetApi", CFUNCTYPE(POINTER(c_void_p), c_uint32)), ("GetVersionString", CFUNCTYPE(c_char_p)))


_P = c_void_p
_TEXT = c_char_p

# The slot in the table, the result's type, then the arguments'.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "GetErrorCode": (1, c_int, _P),
    "GetErrorMessage": (2, _TEXT, _P),
    "CreateEnv": (3, Status, c_int, _TEXT, _P),
    "CreateSession": (7, Status, _P, _TEXT, _P, _P),
    "CreateSessionFromArray": (8, Status, _P, _P, c_size_t, _P, _P),
    "Run": (9, Status, _P, _P, _P, _P, c_size_t, _P, c_size_t, _P),
    "CreateSessionOptions": (10, Status, _P),
    "SetOptimizedModelFilePath": (11, Status, _P, _TEXT),
    "SetSessionExecutionMode": (13, Status, _P, c_int),
    "EnableProfiling": (14, Status, _P, _TEXT),
    "SetSessionLogId": (20, Status, _P, _TEXT),
    "SetSessionLogSeverityLevel": (22, Status, _P, c_int),
    "SetSessionGraphOptimizationLevel": (23, Status, _P, c_int),
    "SetIntraOpNumThreads": (24, Status, _P, c_int),
    "SetInterOpNumThreads": (25, Status, _P, c_int),
    "SessionGetInputCount": (30, Status, _P, _P),
    "SessionGetOutputCount": (31, Status, _P, _P),
    "SessionGetOverridableInitializerCount": (32, Status, _P, _P),
    "SessionGetInputTypeInfo": (33, Status, _P, c_size_t, _P),
    "SessionGetOutputTypeInfo": (34, Status, _P, c_size_t, _P),
    "SessionGetOverridableInitializerTypeInfo": (35, Status, _P, c_size_t, _P),
    "SessionGetInputName": (36, Status, _P, c_size_t, _P, _P),
    "SessionGetOutputName": (37, Status, _P, c_size_t, _P, _P),
    "SessionGetOverridableInitializerName": (38, Status, _P, c_size_t, _P, _P),
    "CreateRunOptions": (39, Status, _P),
    "RunOptionsSetTerminate": (46, Status, _P),
    "RunOptionsUnsetTerminate": (47, Status, _P),
    "CreateTensorWithDataAsOrtValue": (49, Status, _P, _P, c_size_t, _P, c_size_t, c_int, _P),
    "GetTensorMutableData": (51, Status, _P, _P),
    "CastTypeInfoToTensorInfo": (55, Status, _P, _P),
    "GetOnnxTypeFromTypeInfo": (56, Status, _P, _P),
    "GetTensorElementType": (60, Status, _P, _P),
    "GetDimensionsCount": (61, Status, _P, _P),
    "GetDimensions": (62, Status, _P, _P, c_size_t),
    "GetSymbolicDimensions": (63, Status, _P, _P, c_size_t),
    "GetTensorTypeAndShape": (65, Status, _P, _P),
    "CreateCpuMemoryInfo": (69, Status, c_int, c_int, _P),
    "AllocatorFree": (76, Status, _P, _P),
    "GetAllocatorWithDefaultOptions": (78, Status, _P),
    "AddFreeDimensionOverride": (79, Status, _P, _TEXT, c_int64),
    "GetValue": (80, Status, _P, c_int, _P, _P),
    "GetValueCount": (81, Status, _P, _P),
    "CreateValue": (82, Status, _P, c_size_t, c_int, _P),
    "ReleaseStatus": (93, None, _P),
    "ReleaseSession": (95, None, _P),
    "ReleaseValue": (96, None, _P),
    "ReleaseRunOptions": (97, None, _P),
    "ReleaseTypeInfo": (98, None, _P),
    "ReleaseTensorTypeAndShapeInfo": (99, None, _P),
    "ReleaseSessionOptions": (100, None, _P),
    "CastTypeInfoToSequenceTypeInfo": (104, Status, _P, _P),
    "GetSequenceElementType": (107, Status, _P, _P),
    "SessionEndProfiling": (110, Status, _P, _P, _P),
    "SessionGetModelMetadata": (111, Status, _P, _P),
    "ModelMetadataGetProducerName": (112, Status, _P, _P, _P),
    "ModelMetadataGetGraphName": (113, Status, _P, _P, _P),
    "ModelMetadataGetDomain": (114, Status, _P, _P, _P),
    "ModelMetadataGetDescription": (115, Status, _P, _P, _P),
    "ModelMetadataLookupCustomMetadataMap": (116, Status, _P, _P, _TEXT, _P),
    "ModelMetadataGetVersion": (117, Status, _P, _P),
    "ReleaseModelMetadata": (118, None, _P),
    "ModelMetadataGetCustomMetadataMapKeys": (123, Status, _P, _P, _P, _P),
    "AddFreeDimensionOverrideByName": (124, Status, _P, _TEXT, c_int64),
    "GetAvailableProviders": (125, Status, _P, _P),
    "ReleaseAvailableProviders": (126, Status, _P, c_int),
    "AddSessionConfigEntry": (130, Status, _P, _TEXT, _TEXT),
    "SessionGetProfilingStartTimeNs": (146, Status, _P, _P),
    "AddInitializer": (150, Status, _P, _TEXT, _P),
    "ModelMetadataGetGraphDescription": (158, Status, _P, _P, _P),
    "AddRunConfigEntry": (165, Status, _P, _TEXT, _TEXT),
    "HasValue": (192, Status, _P, _P),
    "AddExternalInitializers": (210, Status, _P, _P, _P, c_size_t),
    "SessionOptionsAppendExecutionProvider": (216, Status, _P, _TEXT, _P, _P, c_size_t),
    "UpdateEnvWithCustomLogLevel": (226, Status, _P, c_int),
    "RegisterCustomOpsLibrary_V2": (228, Status, _P, _TEXT),
    "CastTypeInfoToOptionalTypeInfo": (250, Status, _P, _P),
    "GetOptionalContainedTypeInfo": (251, Status, _P, _P),
    "GetBuildInfoString": (254, _TEXT),
    "SetDeterministicCompute": (273, Status, _P, c_bool),
    "AddExternalInitializersFromFilesInMemory": (279, Status, _P, _P, _P, _P, c_size_t),
}

PYTHON_FUNCTIONS = (
    "PyList_GetItem",
    "PyList_SetItem",
    "PyObject_GetBuffer",
    "PyBuffer_Release",
    "PyCapsule_New",
    "PyCapsule_GetPointer",
    "PyCapsule_IsValid",
    "PyErr_NoMemory",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
)
# With their slots in NumPy's C API, which are the same in NumPy 1 and 2.
NUMPY_ENTRIES = {"PyArray_Type": 2, "PyArray_New": 93, "PyArray_SetBaseObject": 282}
ELEMENT_TYPE_COUNT = 17


class Interpreter(Structure):
    _fields_ = (
        *((name, c_void_p) for name in (*PYTHON_FUNCTIONS, *NUMPY_ENTRIES)),
        ("none", c_void_p),
        ("memory_info", c_void_p),
        ("numpy_types", c_int * ELEMENT_TYPE_COUNT),
    )


class Tensors(Structure):
    _fields_ = (("count", c_size_t), ("names", POINTER(c_char_p)), ("types", POINTER(c_int)))


class Call(Structure):
    _fields_ = (("session", c_void_p), ("inputs", Tensors), ("outputs", Tensors))

"""What a session says of its model."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, field
from typing import Any

from ._library import Handle, allocator, api, create, decode, encode, fetch, fetch_text, take_text
from ._values import type_name

SEQUENCE, OPTIONAL = 2, 6  # of ONNXType


class NodeArg:
    """An input or output."""

    def __init__(self, name: str, element_type: int, shape: list[int | str | None]) -> None:
        self.name = name
        self.type = type_name(element_type)
        self._element_type = element_type
        self._shape = shape
        self._is_sequence = self._is_optional = False

    @property
    def shape(self) -> list[int | str | None]:
        """A str is a symbolic size, and None an unknown one. A shape of unknown rank is empty."""
        return list(self._shape)  # callers write their batch size into it

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self._shape})"


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str] = field(hash=False)


def _describe_contained(name: str, type_info: Handle, cast: Any, contained: Any) -> NodeArg:
    with create(contained, fetch(ctypes.c_void_p, cast, type_info), release=api.ReleaseTypeInfo) as inner:
        return _describe(name, inner)


def _describe(name: str, type_info: Handle) -> NodeArg:
    kind = fetch(ctypes.c_int, api.GetOnnxTypeFromTypeInfo, type_info)
    if kind == SEQUENCE:
        port = _describe_contained(name, type_info, api.CastTypeInfoToSequenceTypeInfo, api.GetSequenceElementType)
        port.type, port._is_sequence = f"seq({port.type})", True
        return port
    if kind == OPTIONAL:
        port = _describe_contained(
            name, type_info, api.CastTypeInfoToOptionalTypeInfo, api.GetOptionalContainedTypeInfo
        )
        port.type, port._is_optional = f"optional({port.type})", True
        return port
    tensor = fetch(ctypes.c_void_p, api.CastTypeInfoToTensorInfo, type_info)
    rank = fetch(ctypes.c_size_t, api.GetDimensionsCount, tensor)
    sizes, labels = (ctypes.c_int64 * rank)(), (ctypes.c_char_p * rank)()
    api.GetDimensions(tensor, sizes, rank)
    api.GetSymbolicDimensions(tensor, labels, rank)
    shape = [size if size >= 0 else decode(label) or None for size, label in zip(sizes, labels)]
    return NodeArg(name, fetch(ctypes.c_int, api.GetTensorElementType, tensor), shape)


def read_node_args(session: Handle, role: str) -> list[NodeArg]:
    """`role` is Input, Output or OverridableInitializer."""
    count, name, type_info = (getattr(api, f"SessionGet{role}{part}") for part in ("Count", "Name", "TypeInfo"))
    described = []
    for index in range(fetch(ctypes.c_size_t, count, session)):
        with create(type_info, session, index, release=api.ReleaseTypeInfo) as info:
            described.append(_describe(fetch_text(name, session, index), info))
    return described


def _read_custom_map(metadata: Handle) -> dict[str, str]:
    pointers = ctypes.POINTER(ctypes.c_void_p)()
    count = fetch(
        ctypes.c_int64, api.ModelMetadataGetCustomMetadataMapKeys, metadata, allocator, ctypes.byref(pointers)
    )
    keys = [take_text(pointers[index]) for index in range(count)]
    if pointers:
        api.AllocatorFree(allocator, pointers)
    lookup = api.ModelMetadataLookupCustomMetadataMap
    return {key: take_text(fetch(ctypes.c_void_p, lookup, metadata, allocator, encode(key))) for key in keys}


def read_metadata(session: Handle) -> ModelMetadata:
    with create(api.SessionGetModelMetadata, session, release=api.ReleaseModelMetadata) as metadata:
        return ModelMetadata(
            producer_name=fetch_text(api.ModelMetadataGetProducerName, metadata),
            graph_name=fetch_text(api.ModelMetadataGetGraphName, metadata),
            domain=fetch_text(api.ModelMetadataGetDomain, metadata),
            description=fetch_text(api.ModelMetadataGetDescription, metadata),
            graph_description=fetch_text(api.ModelMetadataGetGraphDescription, metadata),
            version=fetch(ctypes.c_int64, api.ModelMetadataGetVersion, metadata),
            custom_metadata_map=_read_custom_map(metadata),
        )

"""In ONNX Runtime this module has the classes that are written in Python."""

from .._binding import IOBinding
from .._session import InferenceSession
from .._values import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]

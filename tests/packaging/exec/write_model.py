"""write_model.py FILE: writes the ONNX model y = x * x for three floats, without the onnx package."""

import sys
from pathlib import Path


def field(number, value):
    """One field of a protobuf message. Numbers and lengths are below 128, so each takes a byte."""
    return bytes([number << 3, value]) if isinstance(value, int) else bytes([number << 3 | 2, len(value)]) + value


three_floats = field(2, field(1, field(1, 1) + field(2, field(1, field(1, 3)))))
node = field(1, b"x") + field(1, b"x") + field(2, b"y") + field(4, b"Mul")
graph = field(1, node) + field(2, b"square")
graph += field(11, field(1, b"x") + three_floats) + field(12, field(1, b"y") + three_floats)
Path(sys.argv[1]).write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 17)))

"""Using the plugin `faulty` from tests. tests/emulators/faulty/faults.h describes its faults."""

from typing import NamedTuple

from support import BUILD

FOLDER = BUILD / "tests/emulators/faulty/.libs"


class Fault(NamedTuple):
    ops: tuple  # the ops that it hits
    wrong_values: bool  # whether some model then gets a wrong result from one node or step
    in_g170: bool  # whether g170-b6c96 is such a model
    batch: int = 1  # the smallest batch that shows it


FAULTS = {
    "edge_row": Fault(("Conv",), True, True),
    "swapped_axis": Fault(("Conv",), True, True),
    "batch": Fault(("Conv",), True, True, batch=2),
    "vector_tail": Fault(("Add",), True, True),
    "flipped_bit": Fault(("MatMul",), True, True),
    "nan": Fault(("Div",), True, True),
    "unwritten": Fault(("Concat",), True, True),
    "fusion": Fault(("Relu",), True, True),
    "sum_from_one": Fault(("ReduceSum",), True, True),
    "max_from_zero": Fault(("ReduceMax",), True, False),
    "shift_modulo": Fault(("ShiftLeft", "ShiftRight"), True, False),
    "drift": Fault(("Conv", "MatMul"), False, False),
    "stray_write": Fault(("Sub",), False, False),
    "input_write": Fault(("Relu",), False, False),
    "error": Fault(("Sqrt",), False, False),
    "crash": Fault(("Sqrt",), False, False),
    "exit": Fault(("Sqrt",), False, False),
    "hang": Fault(("Sqrt",), False, False),
}
ROUNDING_FAULTS = ["flush", "no_fma", "one_ulp", "reciprocal", "sum_order", "toward_zero"]  # for reproducible mode


def options(fault="none", node=None, steps=True, **more):
    """The command's options that choose the plugin, with `fault` in the nodes whose name contains `node`."""
    keys = {"plugin_path": FOLDER, "faulty.fault": fault, "faulty.steps": str(steps).lower()}
    keys |= {f"faulty.{key}": value for key, value in more.items()}
    if node is not None:
        keys["faulty.node"] = node
    return ["--backend", "faulty", *(word for key, value in keys.items() for word in ("--set", f"{key}={value}"))]

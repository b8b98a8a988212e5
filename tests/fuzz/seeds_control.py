"""Tiny ONNX models with loops, sequences, optionals, unknown ranks and sizes that depend on data."""

from onnx_text import CONTAINERS, text_model

ADD = "g (s, a) => (next, out) { next = Add(s, a)  out = Neg(next) }"

GRAPHS = [
    CONTAINERS,
    "g (float[2, n] x) => (y) { y = NonZero(x) }",
    "g (float[3, 2] x, bool[3] c) => (y, z) { y = Compress<axis = 0>(x, c)  z = Compress(x, c) }",
    "g (int64[3, 2] x) => (a, b, c, d) { a, b, c, d = Unique<axis = 0, sorted = 0>(x) }",
    "g (float[n] x) => (a, b, c, d) { a, b, c, d = Unique(x) }",
    """g (float[1, 5, 4] boxes, float[1, 2, 5] scores) => (y) {
        most = int 3
        half = real 0.5
        y = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, half, half)
    }""",
    """g (float[3, 2] x, bool start) => (y, rows) {
        trips = int 3
        y, rows = Loop(trips, start, x) <body = g (int64 i, bool c, v) => (go, next, row) {
            row = Gather(x, i)
            next = Concat<axis = 0>(v, x)
            last = int 2
            go = Less(i, last)
        }>
    }""",
    f"""g (float[2] s0, float[2, n] x) => (y, z) {{
        y, z = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1], scan_output_axes = [-1],
                    scan_output_directions = [1], body = {ADD}>(s0, x)
    }}""",
    """g (float[1, 3] x, bool c) => (y) {
        first = ints 0
        either = If(c) <then_branch = g () => (a) { a = Squeeze(x, first) }, else_branch = g () => (b) { b = Neg(x) }>
        y = Flatten<axis = -1>(either)
    }""",
    """g (float[2, n] x, int64 place) => (y, item, length) {
        two = int 2
        items = SplitToSequence<axis = 1>(x, two)
        longer = SequenceInsert(items, x, place)
        shorter = SequenceErase(longer)
        y = ConcatFromSequence<axis = 1>(shorter)
        item = SequenceAt(longer, place)
        length = SequenceLength(shorter)
    }""",
    """g (float[2, 3] x) => (y, z) {
        trips = int 2
        none = SequenceEmpty<dtype = 1>()
        all = Loop(trips, "", none) <body = g (int64 i, bool c, items) => (c, next) { next = SequenceInsert(items, x) }>
        listed = SequenceConstruct(x, x)
        mapped = SequenceMap(all, listed) <body = g (a, b) => (sum) { sum = Add(a, b) }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(mapped)
        z = Optional<type = seq(float[2])>()
    }""",
]

BATCHED_SCAN = f"""g (int64[1] lengths, float[1, 2] s0, float[1, 3, 2] x) => (y, z) {{
    y, z = Scan<num_scan_inputs = 1, directions = [1], body = {ADD}>(lengths, s0, x)
}}"""


def models():
    yield from map(text_model, GRAPHS)
    yield text_model(BATCHED_SCAN, opset=8)

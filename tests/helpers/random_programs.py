"""Random manifests with branches, loops and computed sizes, and an interpreter that computes only what is asked for."""

import random

import numpy as np
from support import node

LONGEST = 7
INTERPRETED = {
    "Add": np.add,
    "Mul": np.multiply,
    "Mod": np.mod,
    "Less": np.less,
    "Equal": np.equal,
    "BitwiseAnd": np.logical_and,
    "Shape": lambda x: np.array(x.shape, np.int64),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ReduceSum": lambda x, keepdims: x.sum(keepdims=bool(keepdims)),
    "Slice": lambda x, start, end: x[start[0] : end[0]],
    "Range": np.arange,
}


class Program:
    """Its tensors are vectors of i64, whose lengths and elements stay small."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.constants = {}, {}
        made = self.block(["x", "y", "given"], depth=3, length=6)
        self.outputs = [self.add("Add", each, self.number(0)) for each in made[-2:]] + [made[-3]]

    @property
    def ops(self):
        """Of the nodes that the outputs need."""
        needed = set(self.outputs)
        for name, each in reversed(self.nodes.items()):
            needed |= set(each["inputs"]) if name in needed else set()
        return {each["op"] for name, each in self.nodes.items() if name in needed}

    def manifest(self):
        lengths = {"x": "m", "y": "n", "given": 2}
        inputs = [{"name": name, "dtype": "i64", "shape": [length]} for name, length in lengths.items()]
        nodes = list(self.nodes.values())
        self.random.shuffle(nodes)
        return {"miai": 1, "inputs": inputs, "constants": self.constants, "nodes": nodes, "outputs": self.outputs}

    def add(self, op, *inputs, **attrs):
        name = f"t{len(self.nodes)}"
        self.nodes[name] = node(op, inputs, name, **attrs)
        return name

    def constant(self, values, shape, dtype="i64"):
        name = f"c{len(self.constants)}"
        self.constants[name] = {"dtype": dtype, "shape": shape, "values": values}
        return name

    def number(self, value):
        return self.constant([value], [])

    def measure(self, pool, below, keepdims=0):
        """A number from a tensor's length or from its elements."""
        x = self.random.choice(pool)
        x = self.add("Shape", x) if self.random.random() < 0.5 else x
        return self.add("Mod", self.add("ReduceSum", x, keepdims=keepdims), self.number(below))

    def condition(self, pool):
        return self.add("Less", self.measure(pool, 3), self.number(self.random.choice([1, 2])))

    def head(self, x, end):
        return self.add("Slice", x, self.constant([0], [1]), end)

    def block(self, pool, depth, length):
        pool = list(pool)
        steps = [self.mix, self.join, self.cut, self.count] + [self.branch, self.check, self.loop] * (depth > 0)
        for _ in range(length):
            pool += self.random.choice(steps)(pool[-4:] + pool, depth - 1)
        return pool

    def mix(self, pool, _):
        tripled = self.add("Mul", self.random.choice(pool), self.number(3))
        return [self.add("Mod", self.add("Add", tripled, self.measure(pool, 11)), self.number(101))]

    def join(self, pool, _):
        return [self.head(self.add("Concat", *self.random.sample(pool, 2), axis=0), self.constant([LONGEST], [1]))]

    def cut(self, pool, _):
        start, end = (self.add("Add", self.measure(pool, 12, keepdims=1), self.number(-4)) for _ in range(2))
        x = self.random.choice(pool)
        return [self.add("Slice", x, start, end) if self.random.random() < 0.5 else self.head(x, end)]

    def count(self, pool, _):
        return [self.add("Range", self.measure(pool, 2), self.measure(pool, LONGEST), self.number(1))]

    def branch(self, pool, depth):
        yes, no = self.block(pool, depth, 3), self.block(pool, depth, self.random.choice([0, 2]))
        condition = self.condition(pool)
        return [self.add("If", condition, yes[-k], no[-k]) for k in (1, 2)]

    def check(self, pool, depth):
        """The first branch is valid only for the lengths at which it is taken."""
        x, y = self.random.sample(pool, 2)
        fits = self.add("Equal", *(self.add("ReduceSum", self.add("Shape", each), keepdims=0) for each in (x, y)))
        fits = self.add("BitwiseAnd", fits, self.condition(pool)) if self.random.random() < 0.3 else fits
        # Lengths that are fixed and differ would be refused on loading.
        whole_x = self.head(x, self.add("Add", self.add("Shape", x), self.add("Shape", "x")))
        inside = self.block([self.add("Add", whole_x, y), self.add("Mul", whole_x, y)], depth, 2)
        return [self.add("If", fits, inside[-k], x) for k in (1, 2)]

    def loop(self, pool, depth):
        true = self.constant([True], [], "bool")
        index = self.add("LoopIndex", self.measure(pool, 5), self.random.choice([true, true, self.condition(pool)]))
        values = [self.add("LoopValue", index, self.random.choice(pool)) for _ in range(2)]
        body = self.block([*pool[:2], *values, self.add("Add", values[0], index)], depth, 3)
        nexts = [body[-1], self.random.choice([*values, values[1], self.random.choice(body)])]
        self.random.shuffle(nexts)
        go_on = self.random.choice([true, self.condition(body)])
        loop = self.add("Loop", index, go_on, values[0], nexts[0], values[1], nexts[1], body[-2], carried=2)
        results = [self.add("LoopResult", loop, position=position) for position in range(3)]
        return [*results[:2], self.head(results[2], self.constant([LONGEST], [1]))]

    def evaluate(self, name, known):
        """`known` has the inputs and the values of the open loops, and gains all that is computed."""
        if name not in known:
            known[name] = self.compute(name, known)
        return known[name]

    def compute(self, name, known):
        if name in self.constants:
            return np.array(self.constants[name]["values"]).reshape(self.constants[name]["shape"])
        op, inputs, attrs = self.nodes[name]["op"], self.nodes[name]["inputs"], self.nodes[name].get("attrs", {})
        if op == "If":
            return self.evaluate(inputs[1 if self.evaluate(inputs[0], known) else 2], known)
        if op == "Loop":
            return self.iterate(inputs, known)
        if op == "LoopResult":
            return self.evaluate(inputs[0], known)[attrs["position"]]
        return INTERPRETED[op](*(self.evaluate(each, known) for each in inputs), **attrs)

    def iterate(self, inputs, known):
        index, go_on, *pairs, scanned = inputs
        trips, goes_on = (self.evaluate(each, known) for each in self.nodes[index]["inputs"])
        carried = [self.evaluate(self.nodes[value]["inputs"][1], known) for value in pairs[::2]]
        parts = []
        while goes_on and len(parts) < trips:
            inner = {**known, index: np.int64(len(parts)), **dict(zip(pairs[::2], carried, strict=True))}
            parts.append(self.evaluate(scanned, inner))
            carried = [self.evaluate(each, inner) for each in pairs[1::2]]
            goes_on = self.evaluate(go_on, inner)
        return [*carried, np.concatenate([np.zeros(0, np.int64), *parts])]

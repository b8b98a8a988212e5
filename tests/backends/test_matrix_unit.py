"""The kernels on the matrix unit: CUDA's tensor cores and Metal's SIMD-group matrices, each on its emulator."""

import json
from typing import NamedTuple

import cuda
import metal
import numpy as np
import oracle
import pytest
from op_runner import write_safetensors
from support import miai, miai_json, node, write_inputs, write_manifest


class Unit(NamedTuple):
    emulator: object
    precision: str
    tiles: list

    @property
    def options(self):
        return [*self.emulator.OPTIONS, "--precision", self.precision]


SMALL_TILES = ["16x64", "32x32", "64x32", "64x64"]
TENSOR_CORES = Unit(cuda, "half", [*SMALL_TILES, "128x64", "128x96", "128x128"])
UNITS = {
    "cuda": (TENSOR_CORES, pytest.mark.cuda),
    "metal-half": (Unit(metal, "half", SMALL_TILES), pytest.mark.metal),
    "metal-full": (Unit(metal, "full", SMALL_TILES), pytest.mark.metal),
}
each_unit = pytest.mark.parametrize("unit", [pytest.param(unit, id=name, marks=m) for name, (unit, m) in UNITS.items()])


@pytest.fixture(autouse=True)
def emulator(monkeypatch, tmp_path, unit):
    monkeypatch.setenv("MIAI_CACHE_DIR", str(tmp_path / "cache"))
    for name, value in unit.emulator.variables().items():
        monkeypatch.setenv(name, value)


class Model:
    """One op, whose result `r` is an output, and goes on through a sum and a Relu into the output `y`."""

    def __init__(self, folder, op, operands, constants="", **attrs):
        self.folder = folder
        self.result = oracle.evaluate(op, [oracle.tensor("f32", each) for each in operands.values()], attrs).values
        self.inputs = {name: values for name, values in operands.items() if name not in constants}
        self.inputs["s"] = whole_numbers(self.result.shape)
        write_safetensors(folder / "weights.safetensors", {name: operands[name] for name in constants})
        nodes = [node(op, operands, "r", **attrs), node("Add", "rs", "t"), node("Relu", "t", "y")]
        self.path = write_manifest(folder, self.inputs, nodes, ["r", "y"], weights="weights.safetensors")

    def pin(self, unit, **knobs):
        (shape,) = miai_json("tune", self.path, *unit.options, "--seconds", 1e-6)["shapes"]
        with open(shape["saved_in"]) as file:
            store = json.load(file)
        (entry,) = store["entries"]
        assert set(knobs) <= set(entry["knobs"])
        entry.update(knobs=entry["knobs"] | knobs, pinned=True)
        with open(shape["saved_in"], "w") as file:
            json.dump(store, file)

    def check(self, unit, step, tolerance=0):
        """Returns the log."""
        places = ["--input-dir", write_inputs(self.folder / "in", self.inputs), "--output-dir", self.folder]
        log = miai("run", self.path, *places, *unit.options, "--verbose").stderr
        assert [line for line in log.splitlines() if "step 0 is" in line][-1].endswith(step), log
        expected = {"r": self.result, "y": np.maximum(self.result + self.inputs["s"], 0)}
        for name, values in expected.items():
            np.testing.assert_allclose(np.load(self.folder / f"{name}.npy"), values, rtol=0, atol=tolerance)
        return log


def whole_numbers(shape):
    """Their products and sums are exact, with float16 operands too."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def matmul(folder, left, right, constants="b"):
    return Model(folder, "MatMul", {"a": whole_numbers(left), "b": whole_numbers(right)}, constants)


def conv(folder, image, filters, constants="wb", **attrs):
    operands = {"x": whole_numbers(image), "w": whole_numbers(filters), "b": whole_numbers(filters[:1])}
    return Model(folder, "Conv", operands, constants, **attrs)


# Sizes end inside a tile. Those that 8 does not divide are copied element by element.
GEMMS = {
    "aligned": lambda folder: matmul(folder, (150, 328), (328, 136)),
    "convolution": lambda folder: conv(folder, (2, 24, 9, 10), (100, 24, 3, 5), pads=[1, 2, 1, 2]),
    "odd sizes": lambda folder: matmul(folder, (131, 37), (37, 131)),
    "odd channels": lambda folder: conv(folder, (1, 5, 23, 17), (19, 5, 3, 3), strides=[2, 1], dilations=[1, 3]),
    "batch": lambda folder: matmul(folder, (3, 1, 17, 24), (2, 24, 18), constants=""),
    "groups": lambda folder: conv(folder, (2, 16, 7, 6), (36, 8, 2, 2), group=2, pads=[0, 1, 2, 0]),
    "given filters": lambda folder: conv(folder, (1, 32, 12, 12), (48, 16, 1, 1), constants="", group=2),
}


def each_gemm_on_each_tile():
    for name, (unit, mark) in UNITS.items():
        for i, gemm in enumerate(GEMMS):
            for j, tile in enumerate(unit.tiles):
                marks = [mark] if j == len(unit.tiles) - 1 - i % len(unit.tiles) else [mark, pytest.mark.full]
                yield pytest.param(unit, gemm, tile, id=f"{name}-{gemm}-{tile}", marks=marks)


@pytest.mark.parametrize(("unit", "gemm", "tile"), list(each_gemm_on_each_tile()))
def test_a_gemm_is_exact(tmp_path, unit, gemm, tile):
    model = GEMMS[gemm](tmp_path)
    model.pin(unit, matrix_tile=tile)
    model.check(unit, "_matrix_unit")


@each_unit
def test_only_tensor_cores_do_without_winograd(tmp_path, unit):
    model = conv(tmp_path, (2, 32, 9, 9), (20, 32, 3, 3), pads=[1, 1, 1, 1])
    if unit is TENSOR_CORES:
        model.check(unit, "conv_im2col_matrix_unit")
    else:
        allowed = np.abs(model.result).max() * {"full": 2e-6, "half": 4e-3}[unit.precision]
        model.check(unit, "conv_winograd_f4x4_matrix_unit", allowed)


def attention(folder, queries, keys, key_size, value_size, mask=None, heads=4, key_heads=2):
    random = np.random.default_rng(keys)
    shapes = {"q": (queries, heads * key_size), "k": (keys, key_heads * key_size), "v": (keys, key_heads * value_size)}
    operands = {
        name: random.uniform(-2, 2, (2, *shape)).astype(np.float16).astype(np.float32) for name, shape in shapes.items()
    }
    if mask is not None:
        operands["m"] = mask.astype(np.float32)
    return Model(folder, "Attention", operands, q_num_heads=heads, kv_num_heads=key_heads, scale=key_size**-0.5)


def allowed_for_attention(unit):
    """The operands are exact, so only the weights are rounded. The values are below 2."""
    return 2 * {"full": 2e-6, "half": 2**-11}[unit.precision]


def causal(queries, keys):
    """The first query sees no key."""
    return np.where(np.arange(keys) < np.arange(queries)[:, None] * 2, 0, -np.inf)[None, None]


ATTENTIONS = {
    "a mask for each batch": (70, 150, 32, 32, np.random.default_rng(1).choice([0, -3, -1e38], (2, 1, 1, 150))),
    "causal and unaligned": (33, 65, 12, 20, causal(33, 65)),
    "one query": (1, 37, 96, 96, None),
    "largest heads": (17, 16, 128, 128, None),
    "smallest heads": (64, 64, 8, 8, None),
}


@each_unit
@pytest.mark.parametrize("case", ATTENTIONS)
def test_attention(tmp_path, unit, case):
    model = attention(tmp_path, *ATTENTIONS[case])
    fits = unit.precision == "half" or ATTENTIONS[case][2] <= 64  # in Metal's 32 KiB
    model.check(unit, "attention_matrix_unit" if fits else "", allowed_for_attention(unit))


@each_unit
@pytest.mark.parametrize(("threads", "keys"), [("128", "32"), pytest.param("64", "64", marks=pytest.mark.full)])
def test_attention_in_larger_groups(tmp_path, unit, threads, keys):
    model = attention(tmp_path, 75, 140, 16, 24 if unit.precision == "half" else 16, causal(75, 140))
    model.pin(unit, group_x=threads, staged_keys=keys)
    model.check(unit, "attention_matrix_unit", allowed_for_attention(unit))


@each_unit
def test_many_small_weights_still_count(tmp_path, unit):
    """Each weight but the first is 2^-26 of it, which float16 would round to 0."""
    keys = 4096
    mask = np.where(np.arange(keys) == 0, 0, -26 * np.log(2)).reshape(1, 1, 1, keys).astype(np.float32)
    values = np.repeat(np.arange(keys) > 0, 8).reshape(1, keys, 8).astype(np.float32) * 1024
    operands = {"q": np.zeros((1, 1, 8), np.float32), "k": np.ones_like(values), "v": values, "m": mask}
    model = Model(tmp_path, "Attention", operands, q_num_heads=1, kv_num_heads=1, scale=1.0)
    assert model.result.min() > 0.06
    model.check(unit, "attention_matrix_unit", 1e-4)


# ---- Other cards, and faulty ones

on_tensor_cores = pytest.mark.parametrize("unit", [pytest.param(TENSOR_CORES, id="cuda", marks=pytest.mark.cuda)])


def check_each_family(folder, unit, steps):
    """Returns the warnings of the last."""
    GEMMS["aligned"](folder).check(unit, steps[0])
    GEMMS["convolution"](folder).check(unit, steps[1])
    log = attention(folder, *ATTENTIONS["a mask for each batch"]).check(unit, steps[2], allowed_for_attention(unit))
    return [line for line in log.splitlines() if "known-answer test" in line]


@on_tensor_cores
@pytest.mark.parametrize("card", ["sm_75", "sm_86"])
def test_older_and_smaller_cards(tmp_path, monkeypatch, unit, card):
    monkeypatch.setenv("CUDA_EMULATOR_DEVICES", card)
    assert not check_each_family(tmp_path, unit, ["matrix_unit"] * 3)


@on_tensor_cores
@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        ("mma", ["MatMul", "Conv", "Attention"]),
        ("ldmatrix_trans", ["MatMul", "Conv", "Attention"]),
        ("mma:matrix_gemm", ["MatMul", "Conv"]),
        ("cvt_f16x2", ["Attention"]),
        ("compile:matrix_attention", ["Attention"]),
    ],
)
def test_a_family_that_fails_its_test_is_not_used(tmp_path, monkeypatch, unit, fault, failing):
    monkeypatch.setenv("CUDA_EMULATOR_FAULT", fault)
    plain = {"MatMul": "local_memory_tiled", "Conv": "local_memory_tiled", "Attention": "Attention"}
    warnings = check_each_family(
        tmp_path, unit, [step if op in failing else "matrix_unit" for op, step in plain.items()]
    )
    assert len(warnings) == len(failing)
    assert all(
        "warning" in line and f"{op} on the matrix unit" in line for op, line in zip(failing, warnings, strict=True)
    )


@on_tensor_cores
def test_full_precision_keeps_off_tensor_cores(tmp_path, unit, cuda_log):
    assert not check_each_family(tmp_path, unit._replace(precision="full"), ["tiled", "tiled", "Attention"])
    assert not [words for words in cuda_log.events("launch", "replay") if "+mma" in words[1]]

"""Compiles a model's kernels with a GPU vendor's compiler, and prints what each needs. No GPU is used."""

import argparse
import sys
import tempfile
from pathlib import Path

import pytest
from qualify import networks
from recorded_kernels import kernels_of
from vendor_compilers import COMPILERS, assembly_path, usages_of

# They have each kind of layer that the whole networks have, and so the same kernels.
SHORT_NETWORKS = {
    "b18c384nbt": lambda folder: networks.convolutional(folder, block_count=4),
    "b10c384h6": lambda folder: networks.transformer(folder, head_sizes=(32, 32, 64, 96)),
}
HEADINGS = ["registers", "spill B", "stack B", "shared B", "vec loads", "loads", "mma", "instr."]


def in_trunk(kernel):
    return any(name.startswith("block") for name in kernel.nodes)


def row(kernel, usage):
    numbers = [usage.registers, usage.spill_bytes, usage.stack_bytes, usage.shared_bytes, usage.vector_loads]
    numbers += [usage.scalar_loads, usage.matrix_instructions, usage.instructions]
    return f"{''.join(f'{number:>10}' for number in numbers)}  {kernel.name}, {kernel.step}, {kernel.nodes[0]}"


def table(kernels, usages):
    heading = "".join(f"{text:>10}" for text in HEADINGS) + "  kernel, step, first node"
    return "\n".join([heading, *map(row, kernels, usages)])


def parse_arguments():
    parser = argparse.ArgumentParser("scripts/inspect-kernels", description=__doc__)
    parser.add_argument("model", help=f"a file, or for the trunk of a generated one, {' or '.join(SHORT_NETWORKS)}")
    parser.add_argument("--target", choices=COMPILERS, default="sm_90", help="default: sm_90")
    parser.add_argument("--precision", choices=["full", "half"], default="half", help="default: half")
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N", help="as for miai")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as for miai")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the kernels with this text in their name")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each kernel's source and assembly there")
    return parser.parse_args()


def save(folder, target, kernels):
    folder.mkdir(parents=True, exist_ok=True)
    for number, kernel in enumerate(kernels, 1):
        (folder / f"{number}-{kernel.name}.source").write_text(kernel.source)
        (folder / f"{number}-{kernel.name}.s").write_text(assembly_path(target, kernel).read_text())


def main():
    args = parse_arguments()
    settings = ["--precision", args.precision, *(f"--set={each}" for each in args.set)]
    generate = SHORT_NETWORKS.get(args.model)
    with tempfile.TemporaryDirectory() as folder:
        model = generate(Path(folder)) if generate else args.model
        kernels = kernels_of(args.target, model, settings, [f"--dim={each}" for each in args.dim])
    kernels = [kernel for kernel in kernels if args.only in kernel.name and (not generate or in_trunk(kernel))]
    print(table(kernels, usages_of(args.target, kernels)))
    if args.save:
        save(args.save, args.target, kernels)


if __name__ == "__main__":
    try:
        main()
    except (AssertionError, pytest.skip.Exception) as error:
        sys.exit(f"inspect-kernels: {error}")

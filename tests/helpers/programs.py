"""Building C programs against the library in the build tree."""

import os

from installation import run
from support import BUILD, SANITIZED, SOURCE

STRICT = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{SOURCE}/include"]
LIBRARY = BUILD / "core/.libs"
LINKING = [f"-L{LIBRARY}", f"-Wl,-rpath,{LIBRARY}", "-lmiai", "-lm", "-pthread"]
LINKING += [f"-fsanitize={os.environ.get('MIAI_SANITIZERS')}"] * SANITIZED


def build_program(source, program):
    run("cc", *STRICT, source, *LINKING, "-o", program)
    return program

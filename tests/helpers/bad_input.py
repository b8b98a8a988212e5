"""What the tests of file formats share."""

import random

import jsonschema
from support import FULL, miai, validate


def refused(*args, saying=(), **options):
    """Holds a command to exit status 2 and one message, which has all of these parts."""
    done = miai(*args, status=2, **options)
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 1, done.stderr
    for part in saying:
        assert str(part) in done.stderr
    return done.stderr


def cut_lengths(size):
    """Lengths at which to truncate a file: all of them in a full run, else the edges and a seeded sample."""
    return range(size) if FULL else sorted({0, 1, 7, 8, 9, size - 1, *random.Random(size).sample(range(size), 16)})


def fits_schema(document, schema):
    try:
        validate(document, schema)
    except jsonschema.ValidationError:
        return False
    return True

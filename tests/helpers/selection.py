"""Chooses the tests of a run: all under --full, a sample under --quick or the sanitizers, or those of one op."""

import collections
import random

from support import FULL, SANITIZED

QUICK_SHARE = 3


def has_marker(item, *names):
    return any(item.get_closest_marker(name) for name in names)


def sample(items, group_of, count_for):
    """The same sample on every run, with count_for(n) tests from each group of n."""
    groups = collections.defaultdict(list)
    for item in items:
        groups[group_of(item)].append(item)
    return {item for group in groups.values() for item in random.Random(0).sample(group, count_for(len(group)))}


def for_sanitizers(items):
    """A test with many cases runs half of them, and at least six."""
    half = sample(items, lambda item: item.nodeid.split("[")[0], lambda count: max(count // 2, min(count, 6)))
    return half | {item for item in items if has_marker(item, "unsampled")}


def for_quick(items):
    """A share of each file. Tests that use an OpenCL driver are left out, since they may have to compile kernels."""
    fast = [item for item in items if not has_marker(item, "full", "pocl", "oclgrind")]
    chosen = sample(fast, lambda item: item.path, lambda count: -(-count // QUICK_SHARE))
    return chosen | {item for item in items if has_marker(item, "quick")}


def for_op(items, op):
    own = {item for item in items if hasattr(item, "callspec") and item.callspec.params.get("op") == op}
    return own | {item for item in items if has_marker(item, "every_op")}


def chosen(items, quick, op):
    if op:
        return for_op(items, op)
    if quick:
        return for_quick(items)
    if FULL:
        return set(items)
    usual = [item for item in items if not has_marker(item, "full")]
    return for_sanitizers(usual) if SANITIZED else set(usual)

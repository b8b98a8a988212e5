"""Which C files depend on which, by including a header or by naming a function. x.c and x.h count as one module."""

import collections
import os
import re

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.S)
DEFINITION = re.compile(r"^(?!static|typedef)[A-Za-z_][\w *]*?\b(\w+)\([^;{]*\) \{", re.M)
STATIC = re.compile(r"^static [^\n(=]*\b(\w+)\(", re.M)
NAME = re.compile(r"(?<![.\w])(?<!->)[A-Za-z_]\w*")


def code_of(path):
    return NOT_CODE.sub("", path.read_text())


def module_of(path, root):
    return str(path.relative_to(root).with_suffix(""))


def included(path, root):
    for name in re.findall(r'^\s*#\s*include\s*"(.+)"', path.read_text(), re.M):
        places = [folder / name for folder in (path.parent, root, root / "plugins", root / "cli")]
        yield from [place.resolve() for place in places if place.exists()][:1]


def dependencies(root, folder):
    """For each module under a folder, the modules that it uses, each with one name or header that shows it."""
    code = {path: code_of(path) for path in sorted((root / folder).rglob("*.[ch]"))}
    definers = collections.defaultdict(list)
    for path in code:
        for name in DEFINITION.findall(code[path]):
            definers[name].append(module_of(path, root))
    uses = collections.defaultdict(dict)
    for path, text in code.items():
        module = module_of(path, root)
        names = set(NAME.findall(text)) - set(STATIC.findall(text)) if path.suffix == ".c" else set()
        for name in sorted(names & definers.keys()):
            # Plugins may define the same name, and each then links its own.
            nearest = max(definers[name], key=lambda other: len(os.path.commonpath([other, module])))
            uses[module][nearest] = name
        uses[module] |= {module_of(header, root): header.name for header in included(path, root)}
        uses[module].pop(module, None)
    return dict(uses)


def shortest_circle(uses, start):
    """The modules on the shortest way from one back to itself, or None."""
    ways, seen = collections.deque([[start]]), set()
    while ways:
        way = ways.popleft()
        for module in uses.get(way[-1], {}):
            if module == start:
                return way
            if module not in seen:
                seen.add(module)
                ways.append([*way, module])
    return None


def circles(uses):
    """A circle through each module that is on one, as text."""
    found = {frozenset(way): way for module in uses if (way := shortest_circle(uses, module))}
    steps = [zip(way, [*way[1:], way[0]], strict=True) for way in found.values()]
    return ["; ".join(f"{user} uses {uses[user][used]} of {used}" for user, used in each) for each in steps]

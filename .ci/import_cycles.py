"""Fails if the modules of any crate in host/ import each other in a cycle.

Each file is one module. A re-export is followed to the file that defines the item, and tests are left out.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

USE = re.compile(r"^\s*(pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")
NOT_CODE = re.compile(r'//[^\n]*|\(in [\w:]+\)|"(?:[^"\\]|\\.)*"|#\[cfg\(test\)\]\n(?:pub\S* )?mod \w+ \{.*', re.DOTALL)


def paths_of(tree: str) -> Iterator[Module]:
    """Expands a use tree such as `a::{b, c::{d, e}}`."""
    while inner := re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree):
        items = ",".join(inner[1] + item.strip() for item in inner[2].split(",") if item.strip())
        tree = tree[: inner.start()] + items + tree[inner.end() :]
    for path in tree.split(","):
        steps = path.split(" as ")[0].strip().split("::")
        yield tuple(steps[:-1] if steps[-1] == "self" else steps)


class Crate:
    def __init__(self, source: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in sorted(source.rglob("*.rs")):
            steps = file.relative_to(source).with_suffix("").parts
            if "tests" not in steps:
                module = steps[:-1] if steps[-1] in ("mod", "lib", "main") else steps
                self.code[module] = NOT_CODE.sub("", file.read_text())

    def resolve(self, module: Module, path: Module) -> Module | None:
        """The module that defines what `path` names, or None if it is outside this crate."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.code:
            return None
        for step in path:
            if step == "crate":
                module = ()
            elif step == "super":
                module = module[:-1]
            elif (*module, step) in self.code:
                module = (*module, step)
            elif step != "self":
                imports = (path for _, tree in USE.findall(self.code[module]) for path in paths_of(tree))
                origin = next((path for path in imports if path[-1] == step), None)
                return self.resolve(module, origin) if origin else module
        return module

    def imports(self, module: Module) -> set[Module]:
        code = self.code[module]
        paths = [path for public, tree in USE.findall(code) if not public for path in paths_of(tree)]
        paths += [tuple(path.split("::")) for path in INLINE_PATH.findall(USE.sub("", code))]
        targets = (self.resolve(module, path) for path in paths)
        return {target for target in targets if target is not None and target != module}


def main() -> int:
    status = 0
    for source in sorted(Path(__file__).parent.parent.glob("host/*/src")):
        crate = Crate(source)
        graph = {module: crate.imports(module) for module in crate.code}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = " -> ".join("::".join(("crate", *module)) for module in reversed(error.args[1]))
            print(f"host/{source.parent.name}: modules import each other: {cycle}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())

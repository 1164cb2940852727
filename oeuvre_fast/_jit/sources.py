"""A digest of the source files that a kernel stands on.

Numba watches only the file of the function that it caches, and would serve stale code after a callee changed.
"""

import functools
import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

# Parsing would take a tenth of a warm start. At worst this finds an import in a string, and costs a needless compile.
_IMPORT = re.compile(rb"^[ \t]*(?:from +([\w.]+) +)?import +(\([^)]*\)|(?:.*\\\n)*.*)", re.MULTILINE)
_NAME = re.compile(rb"(?:^|[,(])[\s\\]*([\w.]+)")
_COMMENT = re.compile(rb"#.*")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


class Sources:
    """A package's files as they are now, so that one edited later is not taken for the code that this process holds."""

    def __init__(self, root: Path) -> None:
        self._texts: dict[str, bytes] = {}
        self._packages: set[str] = set()
        for path in root.rglob("*.py"):
            name = ".".join(path.parts[len(root.parts) - 1 :]).removesuffix(".py").removesuffix(".__init__")
            self._texts[name] = path.read_bytes()
            if path.name == "__init__.py":
                self._packages.add(name)
        self._imports = functools.cache(lambda module: set(self._find_imports(module)) & self._texts.keys())

    def digest(self, modules: Iterable[str]) -> str:
        return digest(b"\0".join(self._texts[name] for name in sorted(self.beneath(modules))))

    def beneath(self, modules: Iterable[str]) -> set[str]:
        """These modules, and all in the package that they import, at any remove."""
        found, waiting = set(), set(modules)
        while waiting:
            found.add(module := waiting.pop())
            waiting |= self._imports(module) - found
        return found

    def _find_imports(self, module: str) -> Iterator[str]:
        for source, listed in _IMPORT.findall(_COMMENT.sub(b"", self._texts[module])):
            names = [name.decode() for name in _NAME.findall(listed)]
            if not source:
                yield from names
                continue
            origin = self._resolve(source.decode(), module)
            # From a package, a name is either one of its modules, or something that its __init__ has.
            for name in names or ["*"]:
                yield f"{origin}.{name}" if f"{origin}.{name}" in self._texts else origin

    def _resolve(self, source: str, module: str) -> str:
        """The absolute name of what `module` imports from."""
        tail = source.lstrip(".")
        if not (dots := len(source) - len(tail)):
            return source
        parts = module.split(".")
        return ".".join([*parts[: len(parts) - dots + (module in self._packages)], *filter(None, [tail])])

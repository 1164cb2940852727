"""List the public names, arguments and flags. At a release: python -m tests.public.surface > released.json"""

import importlib
import inspect
import json

import typer

PACKAGES = [
    "oeuvre_fast",
    *(f"oeuvre_fast.{name}" for name in ("extend", "io", "reference", "studies", "adapters")),
    *(f"oeuvre_fast.adapters.{name}" for name in ("river", "sklearn", "torch")),
]


def is_ours(thing):
    return thing.__module__.startswith("oeuvre_fast")


def arguments(function):
    """As they would be written, with "*" before those that are keywords only. Nothing for what is not Python's own."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return []
    listed = []
    for parameter in signature.parameters.values():
        if parameter.kind == parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in listed):
            listed.append("*")
        listed.append(str(parameter.replace(annotation=parameter.empty)))
    return listed


def members(cls):
    names = {
        name for base in cls.__mro__ if is_ours(base) for name in (*vars(base), *getattr(base, "__annotations__", ()))
    }
    return sorted(name for name in names if not name.startswith("_"))


def names():
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            path, thing = f"{package.__name__}.{name}", getattr(package, name)
            yield path, arguments(thing)
            for member in members(thing) if isinstance(thing, type) else ():
                value = getattr(thing, member, None)
                yield f"{path}.{member}", arguments(value) if inspect.isroutine(value) else []


def flags():
    from oeuvre_fast.cli._app import app

    group = typer.main.get_command(app)
    for name, command in {"": group, **group.commands}.items():
        for parameter in command.params:
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield " ".join(filter(None, ["oeuvre", name, flag])), [f"default={parameter.default!r}"]


def surface():
    return dict([*names(), *flags()])


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(words)}" for name, words in surface().items()) + "\n}")

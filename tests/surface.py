"""The public surface as it is now. `python tests/surface.py` adds it to surface.txt, from which no line may go."""

import dataclasses
import inspect
import typing
from pathlib import Path

import typer

import stagewise
from stagewise._analysis.evidence import Gated
from stagewise._cli import app

PINNED = Path(__file__).with_name("surface.txt")


def signature(name, function):
    """Each parameter with its default, and its place if it can be given by place."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for n, p in enumerate(parameters):
        place = f" at {n}" * (p.kind is p.POSITIONAL_OR_KEYWORD)
        yield f"{name}({p.name}{'' if p.default is p.empty else f'={p.default!r}'}){place}"


def keys(name, kind):
    """The fields of a result, and of those inside it. With --json they are its keys."""
    for inner in typing.get_args(kind):
        yield from keys(name, inner)
    if dataclasses.is_dataclass(kind):
        base = kind.__base__
        inherited = {} if base is Gated else getattr(base, "__dataclass_fields__", {})
        not_listed = {*inherited, *Gated.__dataclass_fields__}  # The gate's evidence is not public.
        yield from [f"{name} extends {base.__name__}", *keys(base.__name__, base)] if inherited else ()
        for field in (field for field in dataclasses.fields(kind) if field.name not in not_listed):
            yield f"{name}.{field.name}"
            yield from keys(f"{name}.{field.name}", field.type)


def with_subclasses(kind):
    for each in typing.get_args(kind) or [kind]:
        if dataclasses.is_dataclass(each):
            yield each
            for subclass in each.__subclasses__():
                yield from with_subclasses(subclass)


def surface():
    public = {name: getattr(stagewise, name) for name in dir(stagewise)}
    for name, thing in public.items():
        yield name
        if name != "InputError":
            yield from signature(name, thing)
        if inspect.isclass(thing):
            for member, value in vars(thing).items():
                if not member.startswith(("_", "on_")):
                    yield f"{name}.{member}"
                    yield from signature(f"{name}.{member}", value) if inspect.isfunction(value) else ()
        elif name not in ("read_facts", "report"):
            for kind in with_subclasses(inspect.signature(thing).return_annotation):
                yield from keys(kind.__name__, kind)
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"stagewise {name} {flag}" for p in command.params for flag in (*p.opts, *p.secondary_opts))


if __name__ == "__main__":
    old = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*old, *surface()})))

"""The pickled form of functions and results, which carries a format version."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, ClassVar

from . import _core

FORMAT = 1


def check_format(version: int) -> None:
    """Refuses what a later release wrote in a form that this one does not know."""
    if version > FORMAT:
        raise ValueError(
            f"this object was saved in format {version}, and proxkit {_core.__version__} "
            f"reads formats up to {FORMAT}: upgrade proxkit"
        )


class Stored:
    """A dataclass that pickles as a format version and its fields, without any cached value."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        return FORMAT, {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        version, values = state
        check_format(version)
        vars(self).update(values)


def reduce_function(name: str, arguments: Sequence[Any]) -> tuple[Callable[..., Any], Any]:
    """What pickle stores for a built-in function: its constructor call."""
    return load_function, (FORMAT, name, tuple(arguments))


def load_function(version: int, name: str, arguments: Sequence[Any]) -> Any:
    """Rebuilds a built-in function. Stored pickles name this function: never move it."""
    check_format(version)
    return getattr(_core, name)(*arguments)

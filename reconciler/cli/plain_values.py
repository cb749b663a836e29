"""Typer converts each value with pydantic, and loading that would double a command's time and memory.

So msgspec, which is loaded anyway, converts what is plainly valid. Typer gets the rest, and words every refusal.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from typer.core import TyperCommand, TyperGroup

from reconciler.core.frozen import convert


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _convert_plainly(self.get_params(ctx))
        return super().parse_args(ctx, args)


class Group(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _convert_plainly(self.get_params(ctx))
        return super().parse_args(ctx, args)


def _convert_plainly(params: list[Any]) -> None:
    for param in params:
        param.get_runtime_param = partial(_Converter, param.get_runtime_param)


class _Converter:
    def __init__(self, typers_own: Callable[[], Any]) -> None:
        self._typers_own = typers_own

    def coerce(self, value: Any, param: Any, ctx: Any) -> Any:
        if value is None:
            return None
        if parser := param.type_descriptor.parameter_info.parser:
            return parser(value)
        try:
            plain = convert(value, param.type_descriptor.annotation, strict=False)
            # msgspec reads 1e3 as an integer, by way of a float that may round it.
            exact = not isinstance(plain, int) or str(plain) == str(value)
            if exact and (param.min is None or param.min <= plain) and (param.max is None or plain <= param.max):
                return plain
        except ValueError:
            pass
        return self._typers_own().coerce(value, param=param, ctx=ctx)

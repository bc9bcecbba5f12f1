"""Lets help() show the whole signature of a function that adds keywords to another."""

import inspect
from collections.abc import Callable
from typing import Any


def extends[F: Callable[..., Any]](inner: Callable[..., Any]) -> Callable[[F], F]:
    """Gives a wrapper the name, the docstring and the parameters of `inner`, beside its own."""

    def decorate(wrapper: Any) -> Any:
        own = inspect.signature(wrapper)
        added = {name: p for name, p in own.parameters.items() if p.kind is p.KEYWORD_ONLY}
        parameters = dict(inspect.signature(inner).parameters) | added
        in_order = sorted(parameters.values(), key=lambda parameter: parameter.kind)
        wrapper.__signature__ = own.replace(parameters=in_order)
        wrapper.__name__ = wrapper.__qualname__ = inner.__name__
        wrapper.__doc__ = inner.__doc__
        return wrapper

    return decorate

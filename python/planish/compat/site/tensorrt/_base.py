"""What all of the look-alike's objects share."""

from types import TracebackType
from typing import Any, NoReturn, TypeVar

from planish.compat import VERSIONS, installed_api

API = installed_api() or 10
VERSION = VERSIONS[API]

# Scripts probe for these to tell the generations apart, so 10 must lack them.
BY_INDEX = {
    "num_bindings",
    "max_batch_size",
    "has_implicit_batch_dimension",
    "binding_is_input",
    "is_shape_binding",
    "get_binding_name",
    "get_binding_index",
    "get_binding_dtype",
    "get_binding_shape",
    "set_binding_shape",
    "execute",
    "execute_async",
    "execute_async_v2",
}

T = TypeVar("T")


class UnimplementedError(AttributeError, NotImplementedError):
    """An AttributeError too, so that hasattr() is false."""


def refuse(owner: str, name: str) -> NoReturn:
    if API == 10 and name in BY_INDEX:
        raise UnimplementedError(
            f"{owner}.{name} belongs to TensorRT 8, and Planish stands in for {VERSION}. For 8, run "
            "`python -m planish.compat --api 8 SCRIPT`, or call planish.compat.install(api=8)"
        )
    raise UnimplementedError(f"{owner}.{name} is not implemented by Planish, which stands in for TensorRT here")


class Object:
    """Works in `with`, and refuses the members that its class does not declare."""

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        refuse(type(self).__name__, name)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and not hasattr(type(self), name):
            refuse(type(self).__name__, name)
        super().__setattr__(name, value)

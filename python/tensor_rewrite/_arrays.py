"""Between NumPy's arrays and tensors. NumPy is imported only once there is one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from ._errors import refusal

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

T = TypeVar("T")

# The names in graph text, and those in NumPy or in the package ml_dtypes, which `onnx` uses for the types that NumPy lacks.
_NUMPY = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
}
_ML_DTYPES = {
    "bf16": "bfloat16",
    **{f"f8{form}": f"float8_{form}" for form in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")},
    "f8e8m0": "float8_e8m0fnu",
}
_OURS = {theirs: ours for ours, theirs in (_NUMPY | _ML_DTYPES).items()}


def dtype_name(dtype: DTypeLike) -> str:
    """The name that graph text has for an element type, if there is one."""
    if not isinstance(dtype, str):
        import numpy

        dtype = numpy.dtype(dtype).name
    name = dtype.lower().replace("fp", "f")
    return _OURS.get(name, name)


def items(argument: str, mapping: Mapping[str, T] | None) -> list[tuple[str, T]]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise TypeError(f"`{argument}` must be a mapping by name, not {type(mapping).__name__}")
    return [] if mapping is None else list(mapping.items())


def to_tensors(argument: str, arrays: Mapping[str, ArrayLike] | None) -> list[tuple[str, _native.Tensor]]:
    """Copies, so that what becomes of the arrays later does not matter."""
    return [(name, _to_tensor(name, value)) for name, value in items(argument, arrays)]


def _to_tensor(name: str, value: ArrayLike) -> _native.Tensor:
    import numpy

    array = numpy.asarray(value)
    if array.dtype.kind in "OSTU":
        return _native.Tensor.from_texts(array.shape, [_encoded(name, text) for text in array.flat])
    if array.dtype.name not in _OURS:
        raise refusal("unsupported", f"`{name}` is an array of {array.dtype}, which cannot be made a tensor")
    little = array.astype(array.dtype.newbyteorder("<"), copy=False)
    return _native.Tensor.from_bytes(_OURS[array.dtype.name], array.shape, little.tobytes())


def _encoded(name: str, text: object) -> bytes:
    if isinstance(text, str):
        return text.encode(errors="surrogateescape")
    if isinstance(text, bytes):
        return text
    raise TypeError(f"`{name}` must be an array of numbers, booleans or strings, but holds a {type(text).__name__}")


def to_array(tensor: _native.Tensor) -> NDArray[Any]:
    """A copy, which may be written to. Strings are `str` objects."""
    import numpy

    name = tensor.dtype()
    if name == "string":
        return numpy.array([text.decode(errors="surrogateescape") for text in tensor.texts()], object).reshape(tensor.shape())
    if name in _NUMPY:
        dtype = numpy.dtype(_NUMPY[name])
    elif name in _ML_DTYPES:
        import ml_dtypes

        dtype = numpy.dtype(getattr(ml_dtypes, _ML_DTYPES[name]))
    else:
        raise refusal("unsupported", f"a tensor of {name} cannot be made an array, as its elements are packed")
    return numpy.frombuffer(tensor.to_bytes(), dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(tensor.shape())

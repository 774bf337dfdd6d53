"""Array types, and how a spec stores an array: as nested lists of numbers."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

Array: TypeAlias = NDArray[Any]


def _stored(dtype: type[np.generic]) -> PlainValidator:
    return PlainValidator(lambda values: np.array(values, dtype, order="C"))


_AS_LISTS = PlainSerializer(lambda array: array.tolist())
Ints: TypeAlias = Annotated[Array, _stored(np.int64), _AS_LISTS]
Floats: TypeAlias = Annotated[Array, _stored(np.float64), _AS_LISTS]


def plain(array: Any, dtype: Any) -> Array:
    """The one layout that kernels are compiled for: contiguous and writable. Copies if it must."""
    return np.require(array, dtype, ["C", "W", "E"])

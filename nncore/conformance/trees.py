"""Walks the arrays inside the arguments and results of ops: dicts, lists and named tuples, nested."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nncore_spec import Array

SCALARS = (type(None), bool, int, float, str)


def leaves(tree: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every array and scalar, with a path such as `updates[0].parameter`."""
    if isinstance(tree, dict) or hasattr(tree, "_asdict"):
        for name, child in (tree if isinstance(tree, dict) else tree._asdict()).items():
            yield from leaves(child, f"{path}.{name}" if path else name)
    elif isinstance(tree, list | tuple):
        for i, child in enumerate(tree):
            yield from leaves(child, f"{path}[{i}]")
    else:
        yield path, tree


def arrays_in(tree: Any, path: str = "") -> dict[str, Array]:
    return {path: leaf for path, leaf in leaves(tree, path) if type(leaf) not in SCALARS}


def converted(tree: Any, convert: Callable[[Any], Array]) -> Any:
    """The same tree, with `convert` applied to each NumPy array."""
    if isinstance(tree, dict):
        return {name: converted(child, convert) for name, child in tree.items()}
    if isinstance(tree, list | tuple):
        children = [converted(child, convert) for child in tree]
        return getattr(tree, "_make", type(tree))(children)
    return convert(np.asarray(tree)) if isinstance(tree, np.ndarray | np.generic) else tree

"""Tiny models and broken files, each with what Planish must do with it.

To add one, write a function with its file's prefix. It returns a case (see expect.py), or yields (variant, case) pairs.
"""

from . import bad_cases, classic_cases, edge_cases
from .expect import Broken, Case


def all_cases():
    """Yields (name, case)."""
    for prefix, module in [("classic_", classic_cases), ("edge_", edge_cases), ("bad_", bad_cases)]:
        for name, function in vars(module).items():
            if not name.startswith(prefix):
                continue
            made = function()
            if isinstance(made, Case | Broken):
                yield name, made
            else:
                yield from ((f"{name}_{variant}", case) for variant, case in made)

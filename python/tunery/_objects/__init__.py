"""The Python objects that Rust knows only by label, and their way to and from plain data."""

from tunery._objects.labels import label_of
from tunery._objects.pickles import Unloadable, freeze, thaw
from tunery._objects.plain import (
    array_from_parts,
    array_parts,
    plain_config,
    plain_metric,
    plain_option,
)
from tunery._objects.table import ObjectTable

__all__ = [
    "ObjectTable",
    "Unloadable",
    "array_from_parts",
    "array_parts",
    "freeze",
    "label_of",
    "plain_config",
    "plain_metric",
    "plain_option",
    "thaw",
]

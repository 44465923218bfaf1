"""Stands in for Ray's copy of cloudpickle, with which many trainables write checkpoints."""

from pickle import HIGHEST_PROTOCOL, load, loads

from cloudpickle import dump, dumps, register_pickle_by_value

__all__ = [
    "HIGHEST_PROTOCOL",
    "dump",
    "dumps",
    "load",
    "loads",
    "register_pickle_by_value",
]

"""Fingerprints of whole records, which change when any field does or any file that a field names.

A record is walked field by field, so a new field counts without anyone remembering it. A value of an unknown type is
an error, and a field is left out only by saying so.
"""

import dataclasses
import hashlib
from functools import cache, partial
from pathlib import Path
from types import FunctionType

import msgspec
import numpy as np

NOT_AN_INPUT = {"fingerprint": False}
"""The metadata of a dataclass field that no result depends on, such as a lock."""

_PACKAGE = Path(__file__).parent.parent
_HEX_DIGITS = 32


def fingerprint(*inputs: object) -> str:
    return hashlib.sha256(repr(_described(inputs)).encode()).hexdigest()[:_HEX_DIGITS]


def all_but(record: object, *left_out: str) -> dict[str, object]:
    """A record's other fields, for the fingerprint of a result that does not depend on these."""
    fields = _fields(record)
    for name in left_out:
        del fields[name]
    return fields


@cache
def code_version() -> str:
    """A hash of all our code and weights, so that an upgrade or an edit is never answered by an old result."""
    files = sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.rglob("*.safetensors")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def file_stamp(path: Path) -> tuple[object, ...]:
    """What changes when a file does, or any file in a folder."""
    if path.is_dir():
        return str(path.absolute()), *map(file_stamp, sorted(path.iterdir()))
    try:
        status = path.stat()
    except OSError:
        return str(path.absolute()), "missing"
    return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _fields(record: object) -> dict[str, object]:
    if isinstance(record, msgspec.Struct):
        return msgspec.structs.asdict(record)
    if dataclasses.is_dataclass(record):
        inputs = [field.name for field in dataclasses.fields(record) if field.metadata != NOT_AN_INPUT]
        return {name: getattr(record, name) for name in inputs}
    raise TypeError(f"A {type(record).__name__} has no fingerprint. Make it a dataclass.")


def _described(value: object) -> object:
    """Plain nested values whose `repr` holds all of `value`."""
    match value:
        case np.ndarray() | np.generic():
            return value.dtype.str, value.shape, value.tobytes().hex()
        case None | int() | float() | str() | bytes():
            return value
        case Path():
            return file_stamp(value)
        case list() | tuple():
            return [_described(item) for item in value]
        case dict():
            return [(key, _described(item)) for key, item in value.items()]
        case partial():
            return _described((value.func, value.args, value.keywords))
        case FunctionType() if value.__closure__ is None:  # a closure hides what it depends on
            return value.__module__, value.__qualname__
        case _:
            return type(value).__name__, _described(_fields(value))

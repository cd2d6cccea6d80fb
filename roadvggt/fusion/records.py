"""Dense Gaussians as records of a fixed size, which is how a `DenseCache` holds them."""

from typing import NamedTuple

import numpy as np

from roadvggt.core.columns import (
    COLOR,
    COLUMNS,
    DISAGREEMENT,
    FOOTPRINT,
    MEAN,
    OPACITY,
    ORIENTATION,
    SCALE,
    TRUST,
    VIEWS,
)

_ATTRIBUTES = slice(MEAN.stop, COLUMNS)
"""The columns that a record holds beside its position."""
_EXACT_ATTRIBUTES = slice(MEAN.stop, TRUST.start)
"""Exact records are users' Gaussians, which have no trust figures."""
_MAX_LOGIT_STEPS = np.iinfo(np.int16).max


def _record_dtype(columns: slice, attribute_type: str, logit_type: str) -> np.dtype:
    fields = [
        ("position", "f4", 3),  # metres from the local origin
        ("attributes", attribute_type, columns.stop - columns.start),
        ("logit", logit_type),
        ("view_number", "u2"),  # of the view that it came from
        ("label", "u1"),
    ]
    return np.dtype(fields, align=True)


EXACT = _record_dtype(_EXACT_ATTRIBUTES, attribute_type="f4", logit_type="f4")
"""64 bytes, at full precision."""
COMPACT = _record_dtype(_ATTRIBUTES, attribute_type="u1", logit_type="i2")
"""32 bytes, with a byte for each attribute."""
CORRECTION = np.dtype([("gains", "f4", 3), ("logit", "f4")])
"""What fusion does to one view's records: factors for their colours, and a term for their logits."""


class Decoding(NamedTuple):
    """How records turn into values: an attribute is its step times the stored number, plus its offset."""

    steps: np.ndarray
    """[COLUMNS-3] float32."""
    offsets: np.ndarray
    """[COLUMNS-3] float32."""
    logit_step: float


_STEPS = np.zeros(COLUMNS, np.float32)
_STEPS[COLOR] = 1 / 204  # up to 1.25, as the view's gain is applied later
_STEPS[OPACITY] = 1 / 255
_STEPS[SCALE] = 1 / 2000  # half a millimetre
_STEPS[ORIENTATION] = 1 / 127  # from -1 to 1
_STEPS[VIEWS] = 1
_STEPS[FOOTPRINT] = 1 / 1000  # a millimetre
_STEPS[DISAGREEMENT] = 1 / 500
_OFFSETS = np.zeros(COLUMNS, np.float32)
_OFFSETS[ORIENTATION] = -1

_COMPACT_DECODING = Decoding(_STEPS[_ATTRIBUTES], _OFFSETS[_ATTRIBUTES], logit_step=1 / 256)
_EXACT_DECODING = Decoding(np.ones_like(_STEPS[_ATTRIBUTES]), np.zeros_like(_OFFSETS[_ATTRIBUTES]), logit_step=1)


def decoding_of(dtype: np.dtype) -> Decoding:
    return _COMPACT_DECODING if dtype == COMPACT else _EXACT_DECODING


def encode_records(
    values: np.ndarray, logits: np.ndarray, labels: np.ndarray, view: int = 0, *, compact: bool
) -> np.ndarray:
    """[N] records of one view's [N,COLUMNS] values, [N] logits and [N] labels."""
    records = np.zeros(len(values), COMPACT if compact else EXACT)
    records["position"] = values[:, MEAN]
    records["label"] = labels
    records["view_number"] = view
    if compact:
        steps, offsets, logit_step = _COMPACT_DECODING
        in_steps = (values[:, _ATTRIBUTES] - offsets) / steps
        records["attributes"] = np.clip(in_steps + 0.5, 0, 255).astype(np.uint8)
        records["logit"] = np.rint(logits / logit_step).clip(-_MAX_LOGIT_STEPS, _MAX_LOGIT_STEPS)
    else:
        records["attributes"] = values[:, _EXACT_ATTRIBUTES]
        records["logit"] = logits
    return records


def join_records(parts: list[np.ndarray]) -> np.ndarray:
    """[N] records, joined as plain bytes. NumPy would copy them field by field, and drop their padding."""
    if not parts:
        return np.empty(0, COMPACT)
    if len(parts) == 1:
        return parts[0]
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view of [N] records without their fields, in which NumPy moves them several times faster."""
    return records.view(f"V{records.itemsize}")

import numpy as np
import pytest
import torch
from transformers import Dinov2Model

from roadvggt import open_log
from roadvggt.core import classes
from roadvggt.core.pictures import read_ids, read_rgb
from roadvggt.networks.vit import normalise
from roadvggt.runtime.device import best_device
from roadvggt.segment import encoder
from roadvggt.segment.builtin import WEIGHTS, BuiltinSegmenter
from roadvggt.segment.paint import with_true_paint


def test_our_encoder_gives_what_the_transformers_library_does(monkeypatch):
    monkeypatch.setattr(encoder, "network_dtype", lambda _: torch.float32)
    rgb = np.random.default_rng(0).integers(0, 256, (56, 98, 3), np.uint8)
    pixels = normalise(torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255)
    layers = Dinov2Model.from_pretrained(encoder.MODEL)(pixels, output_hidden_states=True).hidden_states
    expected = torch.cat([torch.nn.functional.layer_norm(layers[i + 1][0, 1:], (384,)) for i in encoder.TAPS], 1)
    assert torch.allclose(encoder.Encoder(best_device())(rgb, 4, 7).flatten(0, 1).cpu(), expected, atol=2e-3)


def test_the_shipped_weights_find_the_road_of_a_street_they_never_saw(short_log):
    assert WEIGHTS.stat().st_size < 5_000_000
    view = open_log(short_log).views[0]
    band = read_rgb(view.loader.file)[40:]
    found, true = (
        BuiltinSegmenter(WEIGHTS, best_device())(band, encoder.Encoder(best_device()).of_band(band)),
        classes.FROM_VISTAS[read_ids(view.labels)[40:]],
    )
    found, true = np.isin(found, classes.CARRIAGEWAY), np.isin(true, classes.CARRIAGEWAY)
    assert (found & true).sum() / (found | true).sum() > 0.8


@pytest.mark.parametrize("labelled", [slice(497, 515), slice(502, 510)])
def test_paint_takes_its_width_from_the_picture(labelled):
    rgb, labels = np.full((40, 1600, 3), 70, np.uint8), np.full((40, 1600), classes.ROAD, np.uint8)
    rgb[:, 500:512], labels[:, labelled] = (200, 170, 40), classes.MARKING
    assert np.flatnonzero(with_true_paint(labels, rgb)[20] == classes.MARKING).tolist() == list(range(500, 512))

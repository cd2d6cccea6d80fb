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
from roadvggt.segment.paint import refine_paint_edges


def test_our_encoder_gives_what_the_transformers_library_does(monkeypatch):
    monkeypatch.setattr(encoder, "network_dtype", lambda _: torch.float32)
    rgb = np.random.default_rng(0).integers(0, 256, (56, 98, 3), np.uint8)
    pixels = normalise(torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255)
    layers = Dinov2Model.from_pretrained(encoder.MODEL)(pixels, output_hidden_states=True).hidden_states
    patch_tokens = [layers[tap + 1][0, 1:] for tap in encoder.TAPS]
    expected = torch.cat([torch.nn.functional.layer_norm(tokens, (384,)) for tokens in patch_tokens], 1)

    features = encoder.Encoder(best_device())(rgb, rows=4, columns=7)
    assert torch.allclose(features.flatten(0, 1).cpu(), expected, atol=2e-3)


def test_the_shipped_weights_find_the_road_of_a_street_they_never_saw(short_log):
    assert WEIGHTS.stat().st_size < 5_000_000
    view = open_log(short_log).views[0]
    below_sky = slice(40, None)
    band = read_rgb(view.loader.file)[below_sky]
    true_labels = classes.FROM_VISTAS[read_ids(view.labels)[below_sky]]

    features = encoder.Encoder(best_device()).encode_band(band)
    found_labels = BuiltinSegmenter(WEIGHTS, best_device())(band, features)
    found = np.isin(found_labels, classes.CARRIAGEWAY)
    true = np.isin(true_labels, classes.CARRIAGEWAY)
    assert (found & true).sum() / (found | true).sum() > 0.8


@pytest.mark.parametrize("labelled", [slice(497, 515), slice(502, 510)])
def test_paint_takes_its_width_from_the_picture(labelled):
    rgb = np.full((40, 1600, 3), 70, np.uint8)
    rgb[:, 500:512] = (200, 170, 40)
    labels = np.full((40, 1600), classes.ROAD, np.uint8)
    labels[:, labelled] = classes.MARKING

    middle_row = refine_paint_edges(labels, rgb)[20]
    assert np.flatnonzero(middle_row == classes.MARKING).tolist() == list(range(500, 512))

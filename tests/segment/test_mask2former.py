import numpy as np
import pytest
import torch
from transformers import Mask2FormerConfig, Mask2FormerForUniversalSegmentation, SwinConfig

from roadvggt import RoadError, open_log, reconstruct
from roadvggt.core import classes
from roadvggt.runtime.device import CPU
from roadvggt.segment.mask2former import Mask2Former

OUR_NAMES = {
    "Sky": "none",
    "Lane Marking - General": "marking",
    "Car": "movable",
    "Road": "road",
    "Lane Marking - Crosswalk": "crosswalk",
    "Curb Cut": "curb",
}
NAMES = list(OUR_NAMES)


def tiny_model(folder, answer):
    """It calls everything by one name."""
    torch.manual_seed(0)
    swin = SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_features=[f"stage{i}" for i in range(1, 5)])
    sizes = {
        "feature_size": 32,
        "mask_feature_size": 32,
        "hidden_dim": 32,
        "encoder_feedforward_dim": 32,
        "dim_feedforward": 32,
    }
    config = Mask2FormerConfig(
        backbone_config=swin,
        encoder_layers=1,
        decoder_layers=2,
        num_queries=3,
        id2label=dict(enumerate(NAMES)),
        **sizes,
    )
    model = Mask2FormerForUniversalSegmentation(config)
    model.class_predictor.bias.data[NAMES.index(answer)] = 50
    model.save_pretrained(folder)
    return folder


@pytest.mark.parametrize(("name", "ours"), OUR_NAMES.items())
def test_classes_are_mapped_by_name_at_the_pictures_size(name, ours, tmp_path):
    labels = Mask2Former(tiny_model(tmp_path, name), CPU)(np.zeros((250, 270, 3), np.uint8))
    assert labels.shape == (250, 270)
    assert (labels == classes.PICTURE_NAMES.index(ours)).all()


def test_it_labels_a_drive(short_log, tmp_path):
    model = tiny_model(tmp_path, "Road")
    settings = {"frames": ":2", "segmenter": "mask2former", "segmenter_weights": model}
    with pytest.raises(RoadError, match=r"open road at 100% of what the LiDAR finds standing\. Check the labels"):
        reconstruct(open_log(short_log), **settings)
    road = reconstruct(open_log(short_log), check=False, **settings)
    assert road.survey.models["segmenter"] == "mask2former"
    assert road.gaussians.labels.unique().tolist() == [classes.ROAD]


def test_a_folder_without_a_model_is_named(tmp_path):
    with pytest.raises(RoadError, match="--segmenter builtin"):
        Mask2Former(tmp_path, CPU)

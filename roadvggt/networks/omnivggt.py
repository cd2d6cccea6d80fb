"""OmniVGGT, without its point head. Attribute names are those of the makers' checkpoint, which loads unchanged."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import nn

from roadvggt.core.errors import RoadError
from roadvggt.networks.dpt import Dpt
from roadvggt.networks.hub import fetch, load_tensors, tensor_shapes
from roadvggt.networks.omnivggt_layers import SPECIAL_TOKENS, Aggregator, CameraHead, Size
from roadvggt.networks.vit import PATCH_PX
from roadvggt.runtime.context import default_runtime
from roadvggt.runtime.device import network_dtype

_REPOSITORY = "Livioni/OmniVGGT"
_FILE = "OmniVGGT.safetensors"
_MIN_BASELINE = 1e-6
"""Views from one spot must not divide by zero."""

FULL = Size(
    width=1024,
    heads=16,
    encoder_blocks=24,
    taps=(4, 11, 17, 23),
    dpt_channels=(256, 512, 1024, 1024),
    dpt_width=256,
    camera_blocks=4,
)
"""The published network."""
SMALL = Size(
    width=64,
    heads=4,
    encoder_blocks=2,
    taps=(0, 1, 2, 3),
    dpt_channels=(16, 32, 64, 64),
    dpt_width=32,
    camera_blocks=2,
)
"""The same design, small enough for tests."""


@dataclass(frozen=True, eq=False)
class Output:
    """What OmniVGGT predicts for a chunk of S views."""

    depth: torch.Tensor
    """[S,H,W], up to scale."""
    depth_confidence: torch.Tensor
    """[S,H,W], from 1 upwards."""
    pose_encoding: torch.Tensor
    """[S,9]: camera_from_world's translation and xyzw quaternion, then the vertical and horizontal fields of view."""
    features: torch.Tensor
    """[S,rows,columns,C]: the four tapped layers, stacked."""


def _encode_poses(camera_from_world: np.ndarray, intrinsics: np.ndarray, height: int, width: int) -> np.ndarray:
    """[S,9] from [S,3,4] and [S,3,3]: relative to the first view, and scaled to a mean distance of 1."""
    rotations = camera_from_world[:, :, :3]
    eyes = -np.linalg.solve(rotations, camera_from_world[:, :, 3:])
    translations = (rotations @ (eyes[0] - eyes))[..., 0]
    if len(translations) > 1:
        mean_baseline = np.linalg.norm(translations[1:], axis=1).mean()
        translations /= max(mean_baseline, _MIN_BASELINE)
    quaternions = Rotation.from_matrix(rotations @ rotations[0].T).as_quat(canonical=True)
    vertical_fov = 2 * np.arctan(height / 2 / intrinsics[:, 1, 1])
    horizontal_fov = 2 * np.arctan(width / 2 / intrinsics[:, 0, 0])
    return np.c_[translations, quaternions, vertical_fov, horizontal_fov]


def _as_float64(matrices: torch.Tensor) -> np.ndarray:
    """Of any shape, from any device."""
    return torch.as_tensor(matrices).cpu().double().numpy()


class OmniVggt(nn.Module):
    """The paper's backbone: depths, poses and features from pictures, their cameras and any known depths."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.aggregator = Aggregator(size)
        self.camera_head = CameraHead(size)
        self.depth_head = Dpt(2 * size.width, size.dpt_channels, size.dpt_width, outputs=2)

    @torch.no_grad()
    def forward(
        self,
        images: torch.Tensor,  # [S,3,H,W] in 0..1
        world_to_camera: torch.Tensor,  # [S,3,4] camera_from_world, by the makers' name
        intrinsics: torch.Tensor,  # [S,3,3]
        depth: torch.Tensor | None = None,  # [S,H,W] with 0 for unknown
    ) -> Output:
        """The result is on the network's device."""
        count, _, height, width = images.shape
        if height % PATCH_PX or width % PATCH_PX:
            raise RoadError(f"OmniVGGT takes sizes that are multiples of {PATCH_PX}, not {width} x {height}.")
        if depth is None:
            depth = torch.zeros(count, height, width)
        poses = _encode_poses(_as_float64(world_to_camera), _as_float64(intrinsics), height, width)
        tokens = self._aggregate(images, torch.from_numpy(poses), depth)

        features = tokens[:, SPECIAL_TOKENS:].unflatten(1, (height // PATCH_PX, -1))
        # One view at a time, because the decoder's full-size planes take much memory.
        decoded = torch.cat([self.depth_head(view, PATCH_PX) for view in features.split(1)])
        log_depth, log_confidence = decoded.unbind(1)
        camera_tokens_by_tap = tokens[:, 0].chunk(len(self.aggregator.size.taps), 1)
        return Output(
            depth=log_depth.exp(),
            depth_confidence=1 + log_confidence.exp(),
            pose_encoding=self.camera_head(camera_tokens_by_tap[-1]),
            features=features,
        )

    def _aggregate(self, images: torch.Tensor, poses: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
        """[S,tokens,C] in float32 for the heads. On a GPU the aggregator itself runs in half precision."""
        device = self.aggregator.camera_token.device
        inputs = [torch.as_tensor(given).to(device, torch.float32) for given in (images, poses, depth)]
        half = torch.bfloat16 if network_dtype(device) == torch.bfloat16 else torch.float16
        with torch.autocast(device.type, half, enabled=device.type == "cuda"):
            return self.aggregator(*inputs).float()


def checkpoint_file(given: Path | None) -> Path:
    """The user's file of weights, or else the makers'."""
    return given or fetch(_REPOSITORY, _FILE, "It is 4.9 GB. Fetch it elsewhere and name it with --backbone-weights.")


def _size_of(checkpoint: Path) -> Size:
    """By the width of most of its blocks, so that one misshapen tensor is the one that the error names."""
    shapes = tensor_shapes(checkpoint)
    widths = [shape[-1] for name, shape in shapes.items() if "aggregator" in name and name.endswith("ls1.gamma")]
    return SMALL if widths.count(SMALL.width) > len(widths) / 2 else FULL


def load_omnivggt(path: str | Path | None = None, device: str | torch.device | None = None) -> OmniVggt:
    """From a safetensors file; by default the makers', from Hugging Face, on the best device."""
    checkpoint = checkpoint_file(Path(path) if path else None)
    size = _size_of(checkpoint)
    with torch.device("meta"):  # no time or memory goes on random weights
        network = OmniVggt(size)
    load_tensors(network, checkpoint)
    return network.to(device or default_runtime().device, torch.float32).eval().requires_grad_(False)

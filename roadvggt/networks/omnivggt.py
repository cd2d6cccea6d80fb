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
from roadvggt.networks.vit import PATCH_PX, Block, Dinov2, Mlp, Patches, Rotary, normalise
from roadvggt.runtime.context import default_runtime
from roadvggt.runtime.device import network_dtype

REPOSITORY, FILE = "Livioni/OmniVGGT", "OmniVGGT.safetensors"
_REGISTERS, _POSE = 4, 9


@dataclass(frozen=True)
class Size:
    width: int
    heads: int
    encoder_blocks: int
    taps: tuple[int, int, int, int]
    dpt_channels: tuple[int, int, int, int]
    dpt_width: int
    camera_blocks: int


FULL = Size(1024, 16, 24, (4, 11, 17, 23), (256, 512, 1024, 1024), 256, 4)
SMALL = Size(64, 4, 2, (0, 1, 2, 3), (16, 32, 64, 64), 32, 2)


@dataclass(frozen=True, eq=False)
class Output:
    depth: torch.Tensor
    """[S,H,W], up to scale."""
    depth_confidence: torch.Tensor
    pose_encoding: torch.Tensor
    """[S,9]: world-to-camera translation and xyzw quaternion, then the vertical and horizontal fields of view."""
    features: torch.Tensor
    """[S,rows,columns,C]: the four tapped layers, stacked."""


def encode_poses(world_to_camera: np.ndarray, intrinsics: np.ndarray, height: int, width: int) -> np.ndarray:
    """[S,9] from [S,3,4] and [S,3,3]: relative to the first view, and scaled to a mean distance of 1."""
    turns = world_to_camera[:, :, :3] @ world_to_camera[0, :, :3].T
    centres = -np.linalg.solve(world_to_camera[:, :, :3], world_to_camera[:, :, 3:])
    shifts = (world_to_camera[:, :, :3] @ (centres[0] - centres))[..., 0]
    if len(shifts) > 1:
        shifts /= max(np.linalg.norm(shifts[1:], axis=1).mean(), 1e-6)
    fields = 2 * np.arctan([height / 2 / intrinsics[:, 1, 1], width / 2 / intrinsics[:, 0, 0]]).T
    return np.c_[shifts, Rotation.from_matrix(turns).as_quat(canonical=True), fields]


def _rotary(rows: int, columns: int, size: int, device: torch.device) -> Rotary:
    """For heads of `size` channels, on the tokens of one view or of several in a row."""
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) + 1
    places = torch.cat([torch.zeros(1 + _REGISTERS, 2), places]).to(device)
    angles = places[..., None] * 100 ** -(torch.arange(size // 4, device=device) / (size // 4))
    cos, sin = angles.cos(), angles.sin()

    def turned(x: torch.Tensor) -> torch.Tensor:
        a, b = x.unflatten(3, (2, 2, -1)).unflatten(2, (-1, len(places))).unbind(5)
        return torch.stack([a * cos - b * sin, b * cos + a * sin], 5).flatten(4).flatten(2, 3)

    return turned


class _Aggregator(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size, width, pairs = size, size.width, size.taps[-1] + 1
        self.patch_embed = Dinov2(width, size.heads, size.encoder_blocks, _REGISTERS)
        self.depth_patch_embed = Patches(2, width)
        self.depth_placeholder = nn.Parameter(torch.zeros(1, 1, width))
        self.camera_token = nn.Parameter(torch.zeros(1, 2, 1, width))
        self.register_token = nn.Parameter(torch.zeros(1, 2, _REGISTERS, width))
        self.pose_embeddings = nn.ModuleList(nn.Linear(_POSE, width) for _ in range(pairs + 1))
        self.camera_adapters = nn.ModuleList(nn.Linear(width, width) for _ in range(pairs + 1))
        self.frame_blocks = nn.ModuleList(Block(width, size.heads, qk_norm=True) for _ in range(pairs))
        self.global_blocks = nn.ModuleList(Block(width, size.heads, qk_norm=True) for _ in range(pairs))

    def forward(self, images: torch.Tensor, poses: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
        """[S,tokens,4*2*width]."""
        (patches,) = self.patch_embed(normalise(images), [self.size.encoder_blocks - 1])
        known = depth > 0
        depth = torch.where(known, depth, 0)
        embedded = self.depth_patch_embed(torch.stack([depth * known.sum() / depth.sum().clamp_min(1e-8), known], 1))
        patches = self.patch_embed.norm(patches) + torch.where(
            known.flatten(1).any(1)[:, None, None], embedded, self.depth_placeholder
        )
        slot = torch.arange(len(images), device=images.device).clamp_max(1)
        x = torch.cat([self.camera_token[0, slot], self.register_token[0, slot], patches], 1)

        def posed(x: torch.Tensor, i: int) -> torch.Tensor:
            return torch.cat([x[:, :1] + self.camera_adapters[i](self.pose_embeddings[i](poses))[:, None], x[:, 1:]], 1)

        rows, columns = (n // PATCH_PX for n in images.shape[2:])
        x, rotary, tapped = posed(x, 0), _rotary(rows, columns, self.size.width // self.size.heads, x.device), []
        for i, (within, across) in enumerate(zip(self.frame_blocks, self.global_blocks, strict=True)):
            own = posed(within(x, rotary), i + 1)
            x = across(own.flatten(0, 1)[None], rotary).view_as(own)
            if i in self.size.taps:
                tapped += [own, x]
        return torch.cat(tapped, 2)


class _CameraHead(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        width = 2 * size.width
        self.token_norm, self.trunk_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.empty_pose_tokens = nn.Parameter(torch.zeros(1, 1, _POSE))
        self.embed_pose = nn.Linear(_POSE, width)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 3 * width))
        self.trunk = nn.Sequential(*(Block(width, size.heads) for _ in range(size.camera_blocks)))
        self.pose_branch = Mlp(width, width // 2, _POSE)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = self.token_norm(tokens)[None]
        plain, estimate = nn.functional.layer_norm(tokens, tokens.shape[2:], eps=1e-6), tokens.new_zeros(())
        for turn in range(4):
            shift, scale, gate = self.poseLN_modulation(
                self.embed_pose(estimate if turn else self.empty_pose_tokens)
            ).chunk(3, 2)
            estimate = estimate + self.pose_branch(
                self.trunk_norm(self.trunk(tokens + gate * (plain * (1 + scale) + shift)))
            )
        return torch.cat([estimate[0, :, :7], estimate[0, :, 7:].relu()], 1)


class OmniVggt(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.aggregator, self.camera_head = _Aggregator(size), _CameraHead(size)
        self.depth_head = Dpt(2 * size.width, size.dpt_channels, size.dpt_width, 2)

    @torch.no_grad()
    def forward(
        self,
        images: torch.Tensor,
        world_to_camera: torch.Tensor,
        intrinsics: torch.Tensor,
        depth: torch.Tensor | None = None,
    ) -> Output:
        """[S,3,H,W] in 0..1, [S,3,4], [S,3,3], and [S,H,W] with 0 for unknown.

        The result is on the network's device.
        """
        count, _, height, width = images.shape
        if height % PATCH_PX or width % PATCH_PX:
            raise RoadError(f"OmniVGGT takes sizes that are multiples of {PATCH_PX}, not {width} x {height}.")
        device = self.aggregator.camera_token.device
        cameras = (torch.as_tensor(matrix).cpu().double().numpy() for matrix in (world_to_camera, intrinsics))
        poses = torch.from_numpy(encode_poses(next(cameras), next(cameras), height, width))
        inputs = images, poses, torch.zeros(count, height, width) if depth is None else depth
        half = torch.bfloat16 if network_dtype(device) == torch.bfloat16 else torch.float16
        with torch.autocast(device.type, half, enabled=device.type == "cuda"):  # the heads stay in float32
            tokens = self.aggregator(*(torch.as_tensor(x).to(device, torch.float32) for x in inputs)).float()
        features = tokens[:, 1 + _REGISTERS :].unflatten(1, (height // PATCH_PX, -1))
        logs = torch.cat([self.depth_head(view, PATCH_PX) for view in features.split(1)])
        return Output(logs[:, 0].exp(), 1 + logs[:, 1].exp(), self.camera_head(tokens[:, 0].chunk(4, 1)[3]), features)


def checkpoint_file(given: Path | None) -> Path:
    return given or fetch(REPOSITORY, FILE, "It is 4.9 GB. Fetch it elsewhere and name it with --backbone-weights.")


def load_omnivggt(path: str | Path | None = None, device: str | torch.device | None = None) -> OmniVggt:
    """From a safetensors file; by default the makers', from Hugging Face, on the best device."""
    path = checkpoint_file(Path(path) if path else None)
    widths = [
        shape[-1] for name, shape in tensor_shapes(path).items() if name.endswith("ls1.gamma") and "aggregator" in name
    ]
    with torch.device("meta"):
        network = OmniVggt(SMALL if 2 * widths.count(SMALL.width) > len(widths) else FULL)
    load_tensors(network, path)
    return network.to(device or default_runtime().device, torch.float32).eval().requires_grad_(False)

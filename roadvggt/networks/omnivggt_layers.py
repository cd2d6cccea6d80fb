"""OmniVGGT's aggregator and camera head. Attribute names and constants are those of the makers' checkpoint."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional

from roadvggt.networks.vit import PATCH_PX, Block, Dinov2, Mlp, PatchEmbedding, normalise

_REGISTERS = 4
SPECIAL_TOKENS = 1 + _REGISTERS
"""Each view's camera token and register tokens come before its patches."""

_POSE_CHANNELS = 9
_FIELDS_OF_VIEW = 7
"""Where a pose encoding's two fields of view start, after its translation and quaternion."""
_POSE_ITERATIONS = 4
_POSE_NORM_EPS = 1e-6
_ROTARY_BASE = 100
_MIN_DEPTH_SUM = 1e-8
"""A chunk without any known depth must not divide by zero."""


@dataclass(frozen=True, kw_only=True)
class Size:
    """The dimensions of an OmniVGGT."""

    width: int
    """The channels of a token."""
    heads: int
    encoder_blocks: int
    taps: tuple[int, int, int, int]
    """The pairs of frame and global blocks whose tokens go to the heads. The last of them ends the aggregator."""
    dpt_channels: tuple[int, int, int, int]
    dpt_width: int
    camera_blocks: int


class _RotaryEmbedding:
    """A 2D rotary position embedding: half of a head's channels turn with a patch's row, and half with its column."""

    def __init__(self, rows: int, columns: int, head_channels: int, device: torch.device) -> None:
        patch_places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) + 1
        places = torch.cat([torch.zeros(SPECIAL_TOKENS, 2), patch_places]).to(device)
        count = head_channels // 4
        frequencies = _ROTARY_BASE ** -(torch.arange(count, device=device) / count)
        angles = places[..., None] * frequencies  # [tokens,2,count]
        self._cos = angles.cos()
        self._sin = angles.sin()

    def __call__(self, vectors: torch.Tensor) -> torch.Tensor:
        """Turn [B,heads,views*tokens,head_channels] queries or keys, of one view or of several in a row."""
        pairs = vectors.unflatten(3, (2, 2, -1))  # row or column, x or y, frequency
        x, y = pairs.unflatten(2, (-1, len(self._cos))).unbind(-2)
        turned = torch.stack([x * self._cos - y * self._sin, y * self._cos + x * self._sin], -2)
        return turned.flatten(4).flatten(2, 3)


class Aggregator(nn.Module):
    """OmniVGGT's backbone: DINOv2, then attention that alternates between within each view and across all views."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = size
        width = size.width
        pairs = size.taps[-1] + 1
        self.patch_embed = Dinov2(width, size.heads, size.encoder_blocks, _REGISTERS)
        self.depth_patch_embed = PatchEmbedding(2, width)
        self.depth_placeholder = nn.Parameter(torch.zeros(1, 1, width))
        self.camera_token = nn.Parameter(torch.zeros(1, 2, 1, width))
        self.register_token = nn.Parameter(torch.zeros(1, 2, _REGISTERS, width))
        self.pose_embeddings = nn.ModuleList(nn.Linear(_POSE_CHANNELS, width) for _ in range(pairs + 1))
        self.camera_adapters = nn.ModuleList(nn.Linear(width, width) for _ in range(pairs + 1))
        self.frame_blocks = nn.ModuleList(Block(width, size.heads, qk_norm=True) for _ in range(pairs))
        self.global_blocks = nn.ModuleList(Block(width, size.heads, qk_norm=True) for _ in range(pairs))

    def forward(self, images: torch.Tensor, poses: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
        """From [S,3,H,W] pictures, [S,9] pose encodings and [S,H,W] depths, to [S,tokens,4*2*width].

        Each of the four taps gives the tokens after its frame block, and then those after its global block.
        """
        height, width = images.shape[2:]
        head_channels = self.size.width // self.size.heads
        rotary = _RotaryEmbedding(height // PATCH_PX, width // PATCH_PX, head_channels, images.device)
        tokens = self._add_poses(self._embed(images, depth), poses, adapter=0)

        tapped = []
        for i, (frame_block, global_block) in enumerate(zip(self.frame_blocks, self.global_blocks, strict=True)):
            within_views = self._add_poses(frame_block(tokens, rotary), poses, adapter=i + 1)
            one_sequence = within_views.flatten(0, 1)[None]
            tokens = global_block(one_sequence, rotary).view_as(within_views)
            if i in self.size.taps:
                tapped += [within_views, tokens]
        return torch.cat(tapped, 2)

    def _embed(self, images: torch.Tensor, depth: torch.Tensor) -> torch.Tensor:
        """[S,tokens,width]: each view's special tokens, then its patches of picture and depth."""
        (patches,) = self.patch_embed(normalise(images), taps=[self.size.encoder_blocks - 1])
        patches = self.patch_embed.norm(patches) + self._embed_depth(depth)
        # The first view is the reference, and has special tokens of its own. The others share the second set.
        token_set = torch.arange(len(images), device=images.device).clamp_max(1)
        return torch.cat([self.camera_token[0, token_set], self.register_token[0, token_set], patches], 1)

    def _embed_depth(self, depth: torch.Tensor) -> torch.Tensor:
        """[S,patches,width] from [S,H,W] depths, which are scaled to a mean of 1 over all views."""
        known = depth > 0
        depth = torch.where(known, depth, 0)
        scaled = depth * known.sum() / depth.sum().clamp_min(_MIN_DEPTH_SUM)
        embedded = self.depth_patch_embed(torch.stack([scaled, known], 1))
        has_depth = known.flatten(1).any(1)
        return torch.where(has_depth[:, None, None], embedded, self.depth_placeholder)

    def _add_poses(self, tokens: torch.Tensor, poses: torch.Tensor, adapter: int) -> torch.Tensor:
        """[S,tokens,width] with the [S,9] given poses added to the camera tokens."""
        embedded = self.camera_adapters[adapter](self.pose_embeddings[adapter](poses))
        camera_tokens = tokens[:, :1] + embedded[:, None]
        return torch.cat([camera_tokens, tokens[:, 1:]], 1)


class CameraHead(nn.Module):
    """OmniVGGT's pose regressor, which refines its estimate for all views a few times over."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        width = 2 * size.width
        self.token_norm = nn.LayerNorm(width)
        self.trunk_norm = nn.LayerNorm(width)
        self.empty_pose_tokens = nn.Parameter(torch.zeros(1, 1, _POSE_CHANNELS))
        self.embed_pose = nn.Linear(_POSE_CHANNELS, width)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 3 * width))
        self.trunk = nn.Sequential(*(Block(width, size.heads) for _ in range(size.camera_blocks)))
        self.pose_branch = Mlp(width, width // 2, _POSE_CHANNELS)

    def forward(self, camera_tokens: torch.Tensor) -> torch.Tensor:
        """[S,9] pose encodings from the last tap's [S,2*width] camera tokens."""
        tokens = self.token_norm(camera_tokens)[None]
        poses = self._correction(tokens, self.empty_pose_tokens)
        for _ in range(_POSE_ITERATIONS - 1):
            poses = poses + self._correction(tokens, poses)
        motions = poses[0, :, :_FIELDS_OF_VIEW]
        fields_of_view = poses[0, :, _FIELDS_OF_VIEW:].relu()
        return torch.cat([motions, fields_of_view], 1)

    def _correction(self, tokens: torch.Tensor, poses: torch.Tensor) -> torch.Tensor:
        """[1,S,9] to add to the poses so far, which modulate the [1,S,2*width] tokens by adaptive layer norm."""
        shift, scale, gate = self.poseLN_modulation(self.embed_pose(poses)).chunk(3, 2)
        normed = functional.layer_norm(tokens, tokens.shape[2:], eps=_POSE_NORM_EPS)
        modulated = tokens + gate * (normed * (1 + scale) + shift)
        return self.pose_branch(self.trunk_norm(self.trunk(modulated)))

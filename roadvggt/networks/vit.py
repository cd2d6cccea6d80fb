"""The transformer block and the DINOv2 encoder. Attribute names are those of the published checkpoints."""

from collections.abc import Callable, Collection

import torch
from torch import nn
from torch.nn import functional

PATCH_PX = 14
_TABLE_SIDE = 37
_MAX_PLAIN_TOKENS = 800
Rotary = Callable[[torch.Tensor], torch.Tensor]


def normalise(images: torch.Tensor) -> torch.Tensor:
    """[...,3,H,W] in 0..1, by ImageNet's mean and deviation."""
    mean, deviation = images.new_tensor([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)])[..., None, None]
    return (images - mean) / deviation


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.fc2(functional.gelu(self.fc1(x)))


def _attended(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    if q.is_cuda or q.dtype != torch.bfloat16 or q.shape[2] > _MAX_PLAIN_TOKENS:
        return functional.scaled_dot_product_attention(q, k, v)
    # In bfloat16 on a CPU this is twice as fast as torch's own. Centred keys give the same weights, with less rounding.
    heads = (part.flatten(0, 1) for part in (q * q.shape[3] ** -0.5, k - k.mean(2, keepdim=True), v))
    return torch.stack([(a @ b.T).softmax(1) @ c for a, b, c in zip(*heads, strict=True)]).view(q.shape)


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.heads, self.qkv, self.proj = heads, nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (nn.LayerNorm(width // heads) if qk_norm else nn.Identity() for _ in range(2))

    def forward(self, x: torch.Tensor, rotary: Rotary | None) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        q, k = self.q_norm(q), self.k_norm(k)
        if rotary:
            q, k = rotary(q), rotary(k)
        return self.proj(_attended(q.to(v.dtype), k.to(v.dtype), v).transpose(1, 2).flatten(2))


class _Scale(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))


class Block(nn.Module):
    def __init__(self, width: int, heads: int, eps: float = 1e-5, qk_norm: bool = False) -> None:
        super().__init__()
        self.norm1, self.attn, self.ls1 = nn.LayerNorm(width, eps), _Attention(width, heads, qk_norm), _Scale(width)
        self.norm2, self.mlp, self.ls2 = nn.LayerNorm(width, eps), Mlp(width, 4 * width, width), _Scale(width)

    def forward(self, x: torch.Tensor, rotary: Rotary | None = None) -> torch.Tensor:
        x = torch.addcmul(x, self.ls1.gamma, self.attn(self.norm1(x), rotary))
        return torch.addcmul(x, self.ls2.gamma, self.mlp(self.norm2(x)))


class Patches(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(channels, width, PATCH_PX, PATCH_PX)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.proj(images).flatten(2).transpose(1, 2)


class Dinov2(nn.Module):
    def __init__(self, width: int, heads: int, depth: int, registers: int = 0) -> None:
        super().__init__()
        self.patch_embed = Patches(3, width)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + _TABLE_SIDE**2, width))
        self.register_tokens = nn.Parameter(torch.zeros(1, registers, width)) if registers else None
        self.blocks = nn.ModuleList(Block(width, heads, 1e-6) for _ in range(depth))
        self.norm = nn.LayerNorm(width, 1e-6)

    def forward(self, images: torch.Tensor, taps: Collection[int]) -> list[torch.Tensor]:
        """The [B,patches,width] tokens after these blocks, not yet normed, of normalised pictures."""
        grid = [n // PATCH_PX for n in images.shape[2:]]
        table = self.pos_embed[:, 1:].unflatten(1, (_TABLE_SIDE, _TABLE_SIDE)).permute(0, 3, 1, 2).float()
        # Only the models with registers were trained with antialiasing.
        table = functional.interpolate(table, grid, mode="bicubic", antialias=self.register_tokens is not None)
        patches = self.patch_embed(images) + table.flatten(2).transpose(1, 2).to(self.pos_embed.dtype)
        special = [
            self.cls_token + self.pos_embed[:, :1],
            *([] if self.register_tokens is None else [self.register_tokens]),
        ]
        x, tapped = torch.cat([*(token.expand(len(images), -1, -1) for token in special), patches], 1), []
        for i, block in enumerate(self.blocks):
            x = block(x)
            if i in taps:
                tapped.append(x[:, -patches.shape[1] :])
        return tapped

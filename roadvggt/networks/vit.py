"""The transformer block and the DINOv2 encoder. Attribute names are those of the published checkpoints."""

from collections.abc import Callable, Collection

import torch
from torch import nn
from torch.nn import functional

PATCH_PX = 14
"""The side of the square of pixels that becomes one token."""
_POSITION_TABLE_SIDE = 37
"""The patches along each side of DINOv2's 518-pixel training pictures."""
_DINOV2_NORM_EPS = 1e-6
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_MAX_PLAIN_TOKENS = 800
"""Plain attention holds a weight for each pair of tokens, so it is for one small picture's tokens only."""

RotaryEmbedding = Callable[[torch.Tensor], torch.Tensor]
"""Turns [B,heads,tokens,C] queries or keys by their tokens' places in the picture."""


def normalise(images: torch.Tensor) -> torch.Tensor:
    """[...,3,H,W] in 0..1, by ImageNet's mean and deviation."""
    mean = images.new_tensor(_IMAGENET_MEAN)[:, None, None]
    deviation = images.new_tensor(_IMAGENET_DEVIATION)[:, None, None]
    return (images - mean) / deviation


class Mlp(nn.Module):
    """A perceptron with one hidden layer."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(inputs, hidden)
        self.fc2 = nn.Linear(hidden, outputs)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        """[...,inputs] to [...,outputs]."""
        return self.fc2(functional.gelu(self.fc1(tokens)))


def _attend(queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """Scaled dot-product attention. All are [B,heads,tokens,C]."""
    _, _, tokens, channels = queries.shape
    if queries.is_cuda or queries.dtype != torch.bfloat16 or tokens > _MAX_PLAIN_TOKENS:
        return functional.scaled_dot_product_attention(queries, keys, values)
    # In bfloat16 on a CPU this is twice as fast as torch's own. Centred keys give the same weights, with less rounding.
    scaled_queries = queries * channels**-0.5
    centred_keys = keys - keys.mean(2, keepdim=True)
    heads = zip(scaled_queries.flatten(0, 1), centred_keys.flatten(0, 1), values.flatten(0, 1), strict=True)
    return torch.stack([(query @ key.T).softmax(1) @ value for query, key, value in heads]).view(queries.shape)


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self.q_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()
        self.k_norm = nn.LayerNorm(width // heads) if qk_norm else nn.Identity()

    def forward(self, tokens: torch.Tensor, rotary: RotaryEmbedding | None) -> torch.Tensor:
        """[B,tokens,width] in and out."""
        projected = self.qkv(tokens).unflatten(2, (3, self.heads, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)
        queries = self.q_norm(queries)
        keys = self.k_norm(keys)
        if rotary:
            queries = rotary(queries)
            keys = rotary(keys)
        # Under autocast, the norms and the rotation give float32.
        attended = _attend(queries.to(values.dtype), keys.to(values.dtype), values)
        return self.proj(attended.transpose(1, 2).flatten(2))


class _LayerScale(nn.Module):
    """A gain for each channel, which `Block` applies in the same pass as the residual sum."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(width))


class Block(nn.Module):
    """A pre-norm transformer block with layer scale."""

    def __init__(self, width: int, heads: int, eps: float = 1e-5, qk_norm: bool = False) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps)
        self.attn = _Attention(width, heads, qk_norm)
        self.ls1 = _LayerScale(width)
        self.norm2 = nn.LayerNorm(width, eps)
        self.mlp = Mlp(width, 4 * width, width)
        self.ls2 = _LayerScale(width)

    def forward(self, tokens: torch.Tensor, rotary: RotaryEmbedding | None = None) -> torch.Tensor:
        """[B,tokens,width] in and out."""
        tokens = torch.addcmul(tokens, self.ls1.gamma, self.attn(self.norm1(tokens), rotary))
        return torch.addcmul(tokens, self.ls2.gamma, self.mlp(self.norm2(tokens)))


class PatchEmbedding(nn.Module):
    """The projection of each patch of a picture to a token."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(channels, width, PATCH_PX, stride=PATCH_PX)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """[B,channels,H,W] to [B,patches,width]."""
        return self.proj(images).flatten(2).transpose(1, 2)


class Dinov2(nn.Module):
    """The DINOv2 vision transformer, with or without register tokens."""

    def __init__(self, width: int, heads: int, depth: int, registers: int = 0) -> None:
        super().__init__()
        self.patch_embed = PatchEmbedding(3, width)
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + _POSITION_TABLE_SIDE**2, width))
        self.register_tokens = nn.Parameter(torch.zeros(1, registers, width)) if registers else None
        self.blocks = nn.ModuleList(Block(width, heads, _DINOV2_NORM_EPS) for _ in range(depth))
        self.norm = nn.LayerNorm(width, _DINOV2_NORM_EPS)

    def forward(self, images: torch.Tensor, taps: Collection[int]) -> list[torch.Tensor]:
        """The [B,patches,width] tokens after these blocks, not yet normed, of [B,3,H,W] normalised pictures."""
        count, _, height, width = images.shape
        patches = self.patch_embed(images) + self._patch_positions(height // PATCH_PX, width // PATCH_PX)
        special = [self.cls_token + self.pos_embed[:, :1]]
        if self.register_tokens is not None:
            special.append(self.register_tokens)
        tokens = torch.cat([*(token.expand(count, -1, -1) for token in special), patches], 1)

        tapped = []
        for i, block in enumerate(self.blocks):
            tokens = block(tokens)
            if i in taps:
                tapped.append(tokens[:, -patches.shape[1] :])
        return tapped

    def _patch_positions(self, rows: int, columns: int) -> torch.Tensor:
        """[1,rows*columns,width]: the learned position embedding, resized to this grid of patches."""
        table = self.pos_embed[:, 1:].unflatten(1, (_POSITION_TABLE_SIDE, _POSITION_TABLE_SIDE))
        table = table.permute(0, 3, 1, 2).float()
        # Only the models with registers were trained with antialiasing.
        table = functional.interpolate(
            table, (rows, columns), mode="bicubic", antialias=self.register_tokens is not None
        )
        return table.flatten(2).transpose(1, 2).to(self.pos_embed.dtype)

"""The torch device, and the number type that networks use on it."""

import torch

CPU = torch.device("cpu")


def best_device() -> torch.device:
    return torch.device("cuda") if torch.cuda.is_available() else CPU


def network_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it, which halves a network's time. Emulated, it is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32

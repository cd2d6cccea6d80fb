"""Fetching, loading and saving weights. Only safetensors are read, as they cannot run code."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from roadvggt.core.errors import RoadError
from roadvggt.runtime.atomic import write_bytes_atomically


def fetch(repository: str, name: str, advice: str) -> Path:
    """A file from Hugging Face. Once it is cached, the network is not asked again. `advice` ends the error."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache  # slow to import

    cached = try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # its HTTP client's errors share no base class with its own
        lines = str(error).strip().splitlines()
        reason = lines[0] if lines else type(error).__name__
        raise RoadError(f"{name} of {repository} could not be had from Hugging Face ({reason}). {advice}") from error


def tensor_shapes(path: Path) -> dict[str, list[int]]:
    """Of each tensor in a file, by name, from the header alone."""
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise RoadError(f"{path}: cannot be read as a safetensors file, the only kind accepted ({error}).") from error


def load_tensors(network: nn.Module, path: Path) -> None:
    """Give a network every one of its tensors from a file, which may hold more."""
    found = tensor_shapes(path)
    expected = {name: list(tensor.shape) for name, tensor in network.state_dict().items()}
    for name, shape in expected.items():
        if name not in found:
            raise RoadError(f"{path}: the tensor {name} is missing.")
        if found[name] != shape:
            raise RoadError(f"{path}: the tensor {name} has shape {found[name]}, where {shape} is expected.")
    with safe_open(path, "pt") as file:
        # Assigned, not copied, so that a network built on the meta device never holds its weights twice.
        network.load_state_dict({name: file.get_tensor(name) for name in expected}, assign=True)


def save_tensors(network: nn.Module, path: Path) -> None:
    tensors = {name: tensor.contiguous().cpu() for name, tensor in network.state_dict().items()}
    write_bytes_atomically(path, save(tensors))

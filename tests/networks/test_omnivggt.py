import pytest
import torch
from omnivggt_reference import differences, shapes_of
from safetensors.torch import load_file, save_file
from support import needs_cuda

from roadvggt import RoadError, load_omnivggt


@pytest.mark.parametrize("name", ["small-all-given.npz", "small-some-depth.npz"])
def test_it_gives_the_makers_outputs(name, real_data, small_checkpoint):
    network = load_omnivggt(small_checkpoint, "cpu")
    by_output = differences(network, real_data.parent / "omnivggt" / name)
    assert max(by_output.values()) < 1e-4


@pytest.mark.parametrize("size", ["small", "full"])
def test_its_tensors_are_the_makers_but_for_the_point_head(size, real_data):
    makers = {}
    for line in (real_data.parent / f"omnivggt/{size}-keys.tsv").read_text().splitlines():
        name, shape = line.split("\t")
        if not name.startswith("point_head"):
            makers[name] = tuple(int(side) for side in shape.split("x"))
    assert shapes_of(size) == makers


@pytest.mark.parametrize(("tensor", "message"), [(None, "is missing"), (torch.zeros(3), r"has shape \[3\]")])
def test_a_missing_or_misshapen_tensor_is_named(tensor, message, small_checkpoint, tmp_path):
    tensors = load_file(small_checkpoint) | {"aggregator.camera_token": tensor, "point_head.norm.bias": torch.zeros(1)}
    save_file({name: value for name, value in tensors.items() if value is not None}, tmp_path / "bad.safetensors")
    with pytest.raises(RoadError, match=f"aggregator.camera_token {message}"):
        load_omnivggt(tmp_path / "bad.safetensors")


def test_a_pickled_checkpoint_is_refused(tmp_path):
    torch.save({}, tmp_path / "weights.pt")
    with pytest.raises(RoadError, match="safetensors"):
        load_omnivggt(tmp_path / "weights.pt")


@needs_cuda
def test_a_chunk_of_30_views_on_cuda_is_close_to_the_cpus(small_checkpoint):
    torch.manual_seed(0)
    poses = torch.eye(4)[:3].repeat(30, 1, 1)
    poses[:, :, 3] = torch.randn(30, 3)
    images = torch.rand(30, 3, 70, 126)
    intrinsics = torch.tensor([[90.0, 0, 63], [0, 90, 35], [0, 0, 1]]).repeat(30, 1, 1)
    on_cuda = load_omnivggt(small_checkpoint, "cuda")(images, poses, intrinsics)
    on_cpu = load_omnivggt(small_checkpoint, "cpu")(images, poses, intrinsics)
    assert torch.allclose(on_cuda.depth.cpu(), on_cpu.depth, rtol=0.05)

"""The `omnivggt` backbone: a chunk of pictures to metric ground points and features."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from roadvggt.core.errors import RoadError
from roadvggt.core.poses import transform
from roadvggt.geometry.returns import REACH_M, Returns
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.geometry.sources.metric import decode_poses, fit_similarity
from roadvggt.geometry.sources.protocol import Shot
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.networks.omnivggt import OmniVggt
from roadvggt.networks.vit import PATCH_PX

WIDTH_PX = 518


def _ego_from_camera(shot: Shot) -> np.ndarray:
    return np.linalg.solve(shot.frame.world_from_ego, shot.view.world_from_camera)


class ViewDepth(NamedTuple):
    ground: np.ndarray
    """[N,3] float32 in the ego frame: the ground pixels' aligned depths, unprojected through the given camera."""
    features: FeatureMap


def _centred(shot: Shot) -> tuple[np.ndarray, float]:
    """Intrinsics for a centred crop WIDTH_PX wide, less its principal point, and the rows that keep all its ground."""
    k, (height, width) = shot.photo.intrinsics, shot.photo.pixels.shape[:2]
    zoom = WIDTH_PX / (2 * max(min(k[0, 2] + 0.5, width - 0.5 - k[0, 2]), width / 4))
    return np.diag([zoom * k[0, 0], zoom * k[1, 1], 1]), 2 * zoom * (height - 0.5 - k[1, 2])


def _warped(image: np.ndarray, source: np.ndarray, target: np.ndarray, height: int, how: int) -> np.ndarray:
    return cv2.warpAffine(image, (target @ np.linalg.inv(source))[:2], (WIDTH_PX, height), flags=how)


def _sparse_depth(shot: Shot, returns: Returns, intrinsics: np.ndarray, height: int) -> np.ndarray:
    u, v, z = (
        transform(np.linalg.inv(_ego_from_camera(shot)), np.r_[returns.ground, returns.clutter].astype(float))
        @ intrinsics.T
    ).T
    u, v, z = np.rint(u[z > 0.5] / z[z > 0.5]).astype(int), np.rint(v[z > 0.5] / z[z > 0.5]).astype(int), z[z > 0.5]
    inside = (u >= 0) & (u < WIDTH_PX) & (v >= 0) & (v < height)
    depth = np.full((height, WIDTH_PX), np.inf)
    np.minimum.at(depth, (v[inside], u[inside]), z[inside])
    return np.nan_to_num(depth, posinf=0)


def _see(network: OmniVggt, shots: list[Shot], lidar: LidarReturns) -> list[ViewDepth]:
    lenses, needed = zip(*map(_centred, shots), strict=True)
    height = int(np.clip(round(max(needed) / PATCH_PX), 2, WIDTH_PX // PATCH_PX)) * PATCH_PX
    intrinsics = np.array(lenses) + np.outer([(WIDTH_PX - 1) / 2, (height - 1) / 2, 0], [0, 0, 1])
    images, masks = [], []
    for shot, k in zip(shots, intrinsics, strict=True):
        smooth = cv2.GaussianBlur(shot.view.read(), (0, 0), 0.4 * shot.view.intrinsics[0, 0] / k[0, 0])
        images.append(_warped(smooth, shot.view.intrinsics, k, height, cv2.INTER_LINEAR))
        masks.append(_warped(shot.photo.pixels[..., 3].copy(), shot.photo.intrinsics, k, height, cv2.INTER_NEAREST) > 0)
    measured = np.array(
        [
            _sparse_depth(shot, lidar.measured(shot.frame_index), k, height)
            for shot, k in zip(shots, intrinsics, strict=True)
        ]
    )
    poses = np.array([shot.view.world_from_camera for shot in shots])
    pictures = torch.from_numpy(np.array(images)).permute(0, 3, 1, 2) / 255
    out = network(pictures, *map(torch.from_numpy, (np.linalg.inv(poses)[:, :3], intrinsics, measured)))
    depths = out.depth.cpu().numpy()
    if not np.isfinite(depths).all() or not out.pose_encoding.isfinite().all():
        raise RoadError(
            f"OmniVGGT gave numbers that are not finite for {shots[0].view.loader.location}. Check its weights."
        )

    offsets, height_ratios = [], []
    for shot, k, depth, mask in zip(shots, intrinsics, depths, masks, strict=True):
        v, u = np.nonzero(mask)
        offset = (
            np.c_[u, v, np.ones(len(u))] * depth[mask][:, None] @ (_ego_from_camera(shot)[:3, :3] @ np.linalg.inv(k)).T
        )
        offsets.append(offset)
        height_ratios.append(_ego_from_camera(shot)[2, 3] / -offset[offset[:, 2] < -0.1 * depth[mask], 2])
    predicted = decode_poses(out.pose_encoding.cpu().double().numpy())
    scale = fit_similarity(predicted, poses, (measured / depths)[measured > 0], np.concatenate(height_ratios)).scale

    sights = []
    for shot, k, offset, features in zip(shots, intrinsics, offsets, out.features, strict=True):
        ground = (_ego_from_camera(shot)[:3, 3] + scale * offset).astype(np.float32)
        rows, columns = shot.photo.pixels.shape[:2]
        corners = np.array([[0, 0, 1], [columns, rows, 1]]) @ (k @ np.linalg.inv(shot.photo.intrinsics)).T
        left, top, right, bottom = ((corners[:, :2] + 0.5) / (WIDTH_PX, height)).ravel().tolist()
        sights.append(
            ViewDepth(
                ground[np.linalg.norm(ground, axis=1) < REACH_M], FeatureMap(features.cpu(), (left, top, right, bottom))
            )
        )
    return sights


def predict_depths(network: OmniVggt, shots: list[Shot], lidar: LidarReturns) -> list[ViewDepth]:
    """A chunk that does not fit in memory is halved until it does."""
    try:
        return _see(network, shots, lidar)
    except (RuntimeError, MemoryError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(error):
            raise
    if len(shots) == 1:
        raise RoadError("There is not enough memory for OmniVGGT to take even one picture. Use --backbone surface.")
    return predict_depths(network, shots[: len(shots) // 2], lidar) + predict_depths(
        network, shots[len(shots) // 2 :], lidar
    )

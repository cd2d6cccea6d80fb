"""Running the `omnivggt` backbone: a chunk of pictures to metric ground points and features."""

from typing import NamedTuple

import cv2
import numpy as np
import torch

from roadvggt.core.camera import Camera, intrinsic_matrix
from roadvggt.core.classes import NONE
from roadvggt.core.errors import RoadError
from roadvggt.geometry.returns import REACH_M, Returns
from roadvggt.geometry.sources.lidar import LidarReturns
from roadvggt.geometry.sources.metric import decode_poses, fit_similarity
from roadvggt.geometry.sources.protocol import Shot
from roadvggt.networks.feature_map import FeatureMap
from roadvggt.networks.omnivggt import OmniVggt, Output
from roadvggt.networks.vit import PATCH_PX

_WIDTH_PX = 518
"""The width of the pictures that the network takes. They are no higher than this, and in whole patches."""
_MIN_HEIGHT_PATCHES = 2
_MIN_CROP_SHARE = 0.5
"""A crop takes in this share of a picture's width at least, however far off centre the principal point is."""
_ANTIALIAS_SIGMA_PX = 0.4
"""The blur before a picture is shrunk, in pixels of the result."""
_MIN_DEPTH_M = 0.5
"""A nearer return is behind the camera, or on the car."""
_MIN_RAY_DIP = 0.1
"""A ray that drops less for each unit of depth meets the ground too far off to tell the camera's height."""


class ViewDepth(NamedTuple):
    """What the backbone gives for one view."""

    ground: np.ndarray
    """[N,3] float32 in the ego frame: the ground pixels' aligned depths, unprojected through the given camera."""
    features: FeatureMap


class _Crop(NamedTuple):
    """A picture as the network takes it: centred on its principal point, at the size of all in its chunk."""

    shot: Shot
    camera: Camera
    """In the ego frame."""
    rgb: np.ndarray
    """[H,W,3] uint8."""
    is_ground: np.ndarray
    """[H,W]."""
    measured_depth: np.ndarray
    """[H,W] metres, and 0 where there is no return."""


def predict_depths(network: OmniVggt, shots: list[Shot], lidar: LidarReturns) -> list[ViewDepth]:
    """Run the network on a chunk of pictures. One that does not fit in memory is halved until it does."""
    try:
        return _predict_together(network, shots, lidar)
    except (RuntimeError, MemoryError) as error:
        if not _is_out_of_memory(error):
            raise
    # This is outside the handler, as the error's traceback holds on to the memory.
    if len(shots) == 1:
        raise RoadError("There is not enough memory for OmniVGGT to take even one picture. Use --backbone surface.")
    half = len(shots) // 2
    return predict_depths(network, shots[:half], lidar) + predict_depths(network, shots[half:], lidar)


def _is_out_of_memory(error: Exception) -> bool:
    """On the CPU, torch says so only in the words of a plain `RuntimeError`."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)


def _predict_together(network: OmniVggt, shots: list[Shot], lidar: LidarReturns) -> list[ViewDepth]:
    cameras = _centred_cameras([_photo_camera(shot) for shot in shots])
    crops = [_crop(shot, camera, lidar.of_frame(shot.frame_index)) for shot, camera in zip(shots, cameras, strict=True)]
    world_from_cameras = np.array([shot.view.world_from_camera for shot in shots])
    output = _run_network(network, crops, world_from_cameras)

    depths = output.depth.cpu().numpy()
    measured_depths = np.array([crop.measured_depth for crop in crops])
    height_ratios = [_height_ratios(crop, depth) for crop, depth in zip(crops, depths, strict=True)]
    similarity = fit_similarity(
        predicted=decode_poses(output.pose_encoding.cpu().double().numpy()),
        given=world_from_cameras,
        depth_ratios=(measured_depths / depths)[measured_depths > 0],
        height_ratios=np.concatenate(height_ratios),
    )
    return [
        ViewDepth(_ground_points(crop, depth, similarity.scale), FeatureMap(features.cpu(), _photo_window(crop)))
        for crop, depth, features in zip(crops, depths, output.features, strict=True)
    ]


def _photo_camera(shot: Shot) -> Camera:
    """In the ego frame."""
    ego_from_camera = np.linalg.solve(shot.frame.world_from_ego, shot.view.world_from_camera)
    return shot.photo.camera(ego_from_camera)


def _centred_cameras(cameras: list[Camera]) -> list[Camera]:
    """Cameras of one size whose principal points are in the middle, with the rows to keep each one's lowest ground."""
    zooms = []
    heights_px = []
    for camera in cameras:
        left_px, above_px = camera.corner_intrinsics[:2, 2]  # of the principal point
        crop_width_px = max(2 * min(left_px, camera.width - left_px), _MIN_CROP_SHARE * camera.width)
        zoom = _WIDTH_PX / crop_width_px
        zooms.append(zoom)
        heights_px.append(2 * zoom * (camera.height - above_px))
    patches = np.clip(round(max(heights_px) / PATCH_PX), _MIN_HEIGHT_PATCHES, _WIDTH_PX // PATCH_PX)
    height = int(patches) * PATCH_PX

    centred = []
    for camera, zoom in zip(cameras, zooms, strict=True):
        intrinsics = intrinsic_matrix(zoom * camera.fx, zoom * camera.fy, cx=(_WIDTH_PX - 1) / 2, cy=(height - 1) / 2)
        centred.append(Camera(camera.world_from_camera, intrinsics, _WIDTH_PX, height))
    return centred


def _crop(shot: Shot, camera: Camera, returns: Returns) -> _Crop:
    """The picture is read again, as the network takes the sky too, which the photo lacks."""
    sigma_px = _ANTIALIAS_SIGMA_PX * shot.view.intrinsics[0, 0] / camera.fx
    blurred = cv2.GaussianBlur(shot.view.read(), (0, 0), sigma_px)
    labels = _warp(shot.photo.labels.copy(), shot.photo.intrinsics, camera, cv2.INTER_NEAREST)
    return _Crop(
        shot=shot,
        camera=camera,
        rgb=_warp(blurred, shot.view.intrinsics, camera, cv2.INTER_LINEAR),
        is_ground=labels != NONE,
        measured_depth=_depth_map(returns, camera),
    )


def _warp(image: np.ndarray, intrinsics: np.ndarray, camera: Camera, interpolation: int) -> np.ndarray:
    """An [H,W,...] image with [3,3] intrinsics, as a camera at the same pose would have taken it."""
    new_from_old = camera.intrinsics @ np.linalg.inv(intrinsics)
    return cv2.warpAffine(image, new_from_old[:2], (camera.width, camera.height), flags=interpolation)


def _depth_map(returns: Returns, camera: Camera) -> np.ndarray:
    """[H,W] metres to the nearest return in each pixel, or 0."""
    projection = camera.project(np.concatenate([returns.ground, returns.clutter]))
    is_in_picture = camera.contains(projection, margin_px=-0.5)  # out to the edges of the outermost pixels
    projection = projection.where(is_in_picture & (projection.depth > _MIN_DEPTH_M))
    depth = np.full((camera.height, camera.width), np.inf)
    np.minimum.at(depth, projection.nearest_pixels(), projection.depth)
    return np.nan_to_num(depth, posinf=0)


def _run_network(network: OmniVggt, crops: list[_Crop], world_from_cameras: np.ndarray) -> Output:
    """On S crops, at [S,4,4] poses."""
    pictures = torch.from_numpy(np.array([crop.rgb for crop in crops])).permute(0, 3, 1, 2) / 255
    cameras_from_world = torch.from_numpy(np.linalg.inv(world_from_cameras)[:, :3])
    intrinsics = torch.from_numpy(np.array([crop.camera.intrinsics for crop in crops]))
    measured_depths = torch.from_numpy(np.array([crop.measured_depth for crop in crops]))
    output = network(pictures, cameras_from_world, intrinsics, measured_depths)
    if not (output.depth.isfinite().all() and output.pose_encoding.isfinite().all()):
        location = crops[0].shot.view.loader.location
        raise RoadError(f"OmniVGGT gave numbers that are not finite for {location}. Check its weights.")
    return output


def _ground_rays(crop: _Crop) -> np.ndarray:
    """[N,3] in the ego frame, through the pixels that show ground, to a depth of 1."""
    v, u = np.nonzero(crop.is_ground)
    return crop.camera.rays(u, v)


def _height_ratios(crop: _Crop, depth: np.ndarray) -> np.ndarray:
    """[N] metres per unit of an [H,W] predicted depth, each of which puts a ground pixel level with the wheels."""
    dips = -_ground_rays(crop)[:, 2]
    predicted_heights = dips * depth[crop.is_ground]
    return crop.camera.eye[2] / predicted_heights[dips > _MIN_RAY_DIP]


def _ground_points(crop: _Crop, depth: np.ndarray, metres_per_unit: float) -> np.ndarray:
    """[N,3] float32 in the ego frame, of the ground within reach in an [H,W] predicted depth."""
    offsets = _ground_rays(crop) * depth[crop.is_ground, None]
    points = (crop.camera.eye + metres_per_unit * offsets).astype(np.float32)
    return points[np.linalg.norm(points, axis=1) < REACH_M]


def _photo_window(crop: _Crop) -> tuple[float, float, float, float]:
    """Where the photo's left, top, right and bottom lie in the crop, from 0 to 1."""
    photo_camera = _photo_camera(crop.shot)
    corner_rays = photo_camera.rays(u=[0, photo_camera.width], v=[0, photo_camera.height])
    corners = crop.camera.project(photo_camera.eye + corner_rays)
    left, right = ((corners.u + 0.5) / crop.camera.width).tolist()
    top, bottom = ((corners.v + 0.5) / crop.camera.height).tolist()
    return left, top, right, bottom

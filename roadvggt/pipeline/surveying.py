"""What a solved drive leaves in its map beside the Gaussians."""

from roadvggt.core.agreement import Agreement
from roadvggt.core.poses import world_from_local
from roadvggt.logs.log import Frame
from roadvggt.maps.survey import SensorPose, Survey
from roadvggt.pipeline.solution import Solution


def survey_drive(solution: Solution) -> Survey:
    """The refined poses in the world, with the models, findings and timings so far."""
    drive = solution.drive
    report = drive.runtime.report
    local_frames = solution.views.without_unread(solution.geometry.frames)
    frames = [frame.moved(world_from_local(drive.origin)) for frame in local_frames]
    return Survey(
        poses=_sensor_poses(solution, frames),
        trajectory=[frame.world_from_ego.tolist() for frame in frames],
        times_s=[frame.time_s for frame in frames],
        models=drive.models.names(),
        warnings=[*drive.log.warnings, *sorted(map(str, report.findings))],  # threads find them in any order
        timings=dict(report.timings),
        agreement=solution.inspection.agreement if solution.inspection else Agreement(),
    )


def _sensor_poses(solution: Solution, frames: list[Frame]) -> list[SensorPose]:
    sizes = {view.id: view.size for view in solution.views.used}
    poses = []
    for index, frame in enumerate(frames):
        poses += [
            SensorPose(
                file=view.id,
                world_from_sensor=view.world_from_camera.tolist(),
                frame=index,
                time_s=view.time_s,
                camera=view.camera,
                intrinsics=view.intrinsics.tolist(),
                size=sizes[view.id],
            )
            for view in frame.views
        ]
        poses += [
            SensorPose(
                file=sweep.id,
                world_from_sensor=sweep.world_from_lidar.tolist(),
                frame=index,
                time_s=sweep.time_s,
                return_cells=solution.inspection.return_cells[index] if solution.inspection else None,
            )
            for sweep in frame.sweeps
            if sweep.id not in solution.drive.lidar.broken_sweeps
        ]
    return poses

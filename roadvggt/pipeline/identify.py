"""Recording which drive a log holds, and finding a map's log again."""

import hashlib
from contextlib import suppress
from pathlib import Path

from roadvggt.core.errors import RoadError
from roadvggt.logs import list_scenes, open_log
from roadvggt.logs.loaders import PictureFile
from roadvggt.logs.log import Log
from roadvggt.maps.identity import MERGED, DriveIdentity, track_of
from roadvggt.maps.road import RoadMap

_SAMPLED_PICTURES = 16


def identify_drive(log: Log) -> DriveIdentity:
    times_s = [frame.time_s for frame in log.frames]
    trajectory = [frame.world_from_ego for frame in log.frames]
    track = track_of(times_s, trajectory)
    written_fixes = [log.as_written[time_s] for time_s in times_s if time_s in log.as_written]
    return DriveIdentity(
        path=str(log.root),
        format=log.format,
        scene=log.scene,
        track=track,
        pictures=_hash_some_pictures(log),
        written_track=[(float(time), float(x), float(y)) for time, x, y in written_fixes],
    )


def source_log(road: RoadMap, moved_to: Path | None = None) -> Log:
    """Open the log that a map was made from, and refuse any other."""
    source = road.source
    if source.format == MERGED:
        raise RoadError("This map was merged from others, and has no one log.")
    path = moved_to or Path(source.path)
    # A log of one scene takes its name from its folder, which a move may have changed.
    may_be_renamed = source.format != "nuscenes" and len(list_scenes(path)) == 1
    scene = None if may_be_renamed else source.scene
    log = open_log(path, scene, cache=road.surface.runtime.cache, **source.options)
    if not _shares_a_moment(log, road) or road.identity.compare(identify_drive(log)) == "different":
        raise RoadError(f"{path}: is not the log that this map was made from.")
    return log


def _shares_a_moment(log: Log, road: RoadMap) -> bool:
    """Whether the map has one of the log's pictures or frames. An earlier release took frames' times as written."""
    picture_times = {view.time_s for view in log.views} & {picture.time_s for picture in road.survey.pictures}
    frame_times = {fix.time for fix in log.as_written.values()} & set(road.survey.times_s)
    return bool(picture_times or frame_times)


def _hash_some_pictures(log: Log) -> list[str]:
    """They are chosen by a hash of their sizes, so a log whose frames are renamed or cut keeps most of its sample."""
    files = [view.loader.file for view in log.views if isinstance(view.loader, PictureFile)]
    ranks = {}
    for file in files:
        with suppress(OSError):  # an unreadable picture costs only itself
            ranks[file] = hashlib.sha256(str(file.stat().st_size).encode()).digest()
    hashes = []
    for file in sorted(ranks, key=ranks.__getitem__)[:_SAMPLED_PICTURES]:
        with suppress(OSError), file.open("rb") as content:
            hashes.append(hashlib.file_digest(content, "sha256").hexdigest())
    return hashes

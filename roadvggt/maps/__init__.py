"""The saved map and its queries. Nothing here knows how a map is made.

- The map: `road` has `RoadMap`, with `survey` for the drive that it keeps.
- Its folder: `files` names the files, and `manifest`, `packing` and `geotiff` each handle one sort. `destination`
  decides what a save may replace, by the drive's `identity`.
- Looking things up from above: `birdseye` draws one block, `rasters` keeps the blocks, `mosaic` samples them at any
  point, and `measure` takes lengths and cross-sections.
- Looking at it: `viewpoints`, and a `camera_path` through them.
"""

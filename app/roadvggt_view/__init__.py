"""The RoadVGGT viewer: a web page that shows a road as it is reconstructed, with tools to annotate and export it.

- `app.App` has the scenes, of which one is open, and the browsers that are connected.
- `state.State` holds a `snapshot.Snapshot` of what all browsers share of a scene, and redraws what watches it.
- `worker.Worker` fills that state in the background, and `stream.Stream` renders it for each browser.
- `session.Session` is one browser's connection to one scene, and `actions.ActionQueue` runs what its user presses.
- `open_scene.OpenScene` lays out the controls, which have a file each in `panels`.

Points are either in the log's world or local, which is about the map's origin. The browser sees only local ones.
"""

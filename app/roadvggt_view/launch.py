"""What comes before torch is imported, so that the browser loads its page while that happens."""

import warnings

import viser

from roadvggt.core.errors import RoadError
from roadvggt.logs import list_scenes, open_log
from roadvggt.logs.log import Log
from roadvggt.maps.manifest import read_manifest
from roadvggt_view.options import Options
from roadvggt_view.server import start_server

_BRAND_COLOR = (230, 170, 40)


def set_theme(gui: viser.GuiApi) -> None:
    gui.configure_theme(
        control_width="large", dark_mode=True, show_logo=False, show_share_button=False, brand_color=_BRAND_COLOR
    )
    gui.set_panel_label("RoadVGGT")


class Launch:
    """Checked options and a running server, whose page is still empty."""

    def __init__(self, options: Options) -> None:
        """Mistakes in the options are raised here, before a server starts."""
        self.options = options
        self.scenes: list[str] = []
        """Those of the log. Empty for a saved map and for the demo street."""
        self.log: Log | None = None
        """None unless the options settle on one scene of a log."""
        if options.map:
            read_manifest(options.map)  # refuses a folder that holds no map
        elif options.log:
            self.scenes = list_scenes(options.log)
            if options.scene or len(self.scenes) == 1:
                self.log = open_log(options.log, options.scene, sweeps=options.sweeps)
        elif options.scene:
            raise RoadError("--scene needs --log.")
        options.prediction.frame_slice()  # refuses a malformed --frames

        # What a user pressed is finished after their page has gone, and may still try to redraw it.
        warnings.filterwarnings("ignore", "Queued a .* on a closed connection")
        self.server, self.url = start_server(options.host, options.port)
        set_theme(self.server.gui)

    def close(self) -> None:
        self.server.stop()

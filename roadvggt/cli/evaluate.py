"""`roadvggt eval`."""

import json
from dataclasses import dataclass
from pathlib import Path

from roadvggt.cli.console import command_runtime
from roadvggt.cli.reconstruct import LogOptions

_FORMATS = {
    "psnr": ".2f",
    "ssim": ".3f",
    "lpips": ".3f",
    "coverage": ".3f",
    "raster_psnr": ".2f",
    "miou": ".3f",
    "z_rmse_cm": ".2f",
    "gaussians": ",.0f",
    "storage_mb": ".1f",
    "time_s": ".1f",
    "render_s": ".2f",
}


@dataclass(frozen=True, kw_only=True)
class Evaluate(LogOptions):
    """Score a reconstruction on withheld frames."""

    out: Path = Path("evaluation")
    """A folder for eval.json and the side-by-side pictures."""
    ablation: bool = False
    """Score every variant of the paper's Table 2."""

    def run(self) -> None:
        from roadvggt.evaluate.withheld import evaluate
        from roadvggt.runtime.atomic import write_bytes_atomically

        log = self.open()
        self.out.mkdir(parents=True, exist_ok=True)
        with command_runtime() as runtime:
            results = evaluate(log, self.prediction, self.fusion, self.out, runtime, self.ablation)
        write_bytes_atomically(self.out / "eval.json", json.dumps(results, indent=1).encode())
        rows = [["variant", *_FORMATS], ["---"] * (1 + len(_FORMATS))]
        rows += [
            [name, *("" if row[k] is None else format(row[k], f) for k, f in _FORMATS.items())]
            for name, row in results.items()
        ]
        print("\n".join(f"| {' | '.join(row)} |" for row in rows))

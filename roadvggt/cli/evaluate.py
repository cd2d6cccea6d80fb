"""`roadvggt eval`. It imports torch only when it runs, so that `--help` is quick."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from roadvggt.cli.console import command_runtime
from roadvggt.cli.reconstruct import LogOptions

_COLUMN_FORMATS = {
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
"""The figures that are printed, in the table's order."""


def _markdown_table(results: dict[str, dict[str, float | None]]) -> str:
    """A row for each variant. A figure that could not be measured is left empty."""
    header = ["variant", *_COLUMN_FORMATS]
    rows = [header, ["---"] * len(header)]
    for variant, figures in results.items():
        cells = ["" if figures[name] is None else format(figures[name], spec) for name, spec in _COLUMN_FORMATS.items()]
        rows.append([variant, *cells])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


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
            by_variant = evaluate(log, self.prediction, self.fusion, self.out, runtime, ablation=self.ablation)
        results = {variant: asdict(figures) for variant, figures in by_variant.items()}
        write_bytes_atomically(self.out / "eval.json", json.dumps(results, indent=1).encode())
        print(_markdown_table(results))

"""`roadvggt train` and `roadvggt train-segmenter`."""

from dataclasses import dataclass

from roadvggt.cli.console import command_runtime
from roadvggt.learn.jobs import HeadTraining, SegmenterTraining


@dataclass(frozen=True)
class Train(HeadTraining):
    """Train the Gaussian head on logs. For several GPUs: accelerate launch -m roadvggt train ..."""

    def run(self) -> None:
        from roadvggt.learn.head import train_head

        with command_runtime() as runtime:
            weights = train_head(self, runtime)
        print(f"{weights}: use these weights with --head-weights.")


@dataclass(frozen=True)
class TrainSegmenter(SegmenterTraining):
    """Train the built-in segmenter on labelled pictures."""

    def run(self) -> None:
        from roadvggt.learn.segmenter import split, train_segmenter
        from roadvggt.learn.segmenter_score import intersection_over_union
        from roadvggt.segment.builtin import BuiltinSegmenter
        from roadvggt.segment.encoder import Encoder

        with command_runtime() as runtime:
            weights = train_segmenter(self, runtime)
        print(f"{weights}: use these weights with --segmenter-weights.")
        segmenter, encoder = BuiltinSegmenter(weights, runtime.device), Encoder(runtime.device)
        for folder, examples in zip(self.data, split(self)[1], strict=True):
            if examples:
                found = intersection_over_union(lambda rgb: segmenter(rgb, encoder.of_band(rgb)), examples)
                figures = ", ".join(f"{name} {value:.3f}" for name, value in found.items())
                print(f"IoU on {len(examples)} held-out pictures of {folder.name}: {figures}")

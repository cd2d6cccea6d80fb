"""`roadvggt train` and `roadvggt train-segmenter`. They import torch only when they run, so that `--help` is quick."""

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
        from roadvggt.learn.label_sets import read_label_set
        from roadvggt.learn.segmenter import train_segmenter
        from roadvggt.learn.segmenter_score import intersection_over_union, load_segmenter

        with command_runtime() as runtime:
            weights = train_segmenter(self, runtime)
        print(f"{weights}: use these weights with --segmenter-weights.")

        segment = load_segmenter(weights, runtime.device)
        for folder in self.data:
            held_out = [example for example in read_label_set(folder) if self.holds_out(example.picture)]
            if held_out:
                ious = intersection_over_union(segment, held_out)
                figures = ", ".join(f"{name} {iou:.3f}" for name, iou in ious.items())
                print(f"IoU on {len(held_out)} held-out pictures of {folder.name}: {figures}")

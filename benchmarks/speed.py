"""Every speed benchmark in turn. It takes 20 to 40 minutes on two cores, and 15 GB of disk.

python benchmarks/speed.py
"""

import subprocess
import sys
from pathlib import Path

RUNS = (
    "fusion_speed.py",
    "render_speed.py",
    "nuscenes_speed.py",
    "drive_speed.py scene",
    "drive_speed.py long",
    "second_pass.py",
)

if __name__ == "__main__":
    for run in RUNS:
        print(f"\n{run}", flush=True)
        subprocess.run([sys.executable, *run.split()], cwd=Path(__file__).parent, check=True)

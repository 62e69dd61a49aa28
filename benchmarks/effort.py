"""How many supervised steps take as long as a default first round on JHMDB. Run it on a quiet machine.

python benchmarks/effort.py JHMDB
"""

import os
import sys
import time
from tempfile import TemporaryDirectory

import ssal_nb as ssal
from ssal_nb.data.cache import FrameCache
from ssal_nb.models.descriptions import describe_windows, windows_of

if __name__ == "__main__":
    data, step = ssal.open_dataset(sys.argv[1]), {}
    with TemporaryDirectory() as scratch:
        os.environ["SSAL_CACHE"] = scratch
        run = ssal.Run.create(f"{scratch}/run", data, steps=40, pool_weight=0)
        run.reveal(run.select(8, strategy="balanced"))
        for method in ("mean_teacher", "supervised"):
            run.train(method=method)
            step[method] = run.losses()["seconds"][10:].mean()

        detector, pool = run.detector(), data.training_size * 0.9
        windows = [windows_of(detector, entry, 1)[0] for entry in run.pool[::16]]
        start = time.perf_counter()
        describe_windows(detector, windows, FrameCache())
        reading = (time.perf_counter() - start) / len(windows) * pool
    steps = ssal.Settings().steps
    effort = (steps * step["mean_teacher"] + reading) / (steps * step["supervised"])
    print({name: f"{seconds:.3f} s a step" for name, seconds in step.items()})
    print(
        f"The pool takes {reading:.0f} s from a cold cache, so supervised training gets {effort:.2f} times the steps."
    )

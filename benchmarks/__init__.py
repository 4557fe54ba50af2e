"""Speed, as ratios measured side by side in one run. `python -m benchmarks` runs them all."""

import os

# Rates are per core, ours and the peers' alike.
for _library in ("OMP", "OPENBLAS", "MKL", "RAYON"):
    os.environ.setdefault(f"{_library}_NUM_THREADS", "1")

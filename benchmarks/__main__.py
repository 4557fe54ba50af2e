"""Run every benchmark, or those named. Scripts in `trials/` need more of the machine, and are run singly."""

import pkgutil
import subprocess
import sys
from pathlib import Path

folder = Path(__file__).parent
found = [module.name for module in pkgutil.iter_modules([str(folder)]) if not module.ispkg]
for name in sys.argv[1:] or [
    each for each in found if "def main(" in (folder / f"{each}.py").read_text("utf-8")
]:
    if name != "__main__":
        print(f"\n== {name}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)

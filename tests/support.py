from pathlib import Path

REFERENCE = Path(__file__).parent / "reference"
EXPERIMENTS = Path(__file__).parent.parent / "experiments"

"""The experiments that ship with the package."""

from pathlib import Path


def bundled_folder() -> Path:
    """A wheel holds `experiments/` as `bundled/`; a checkout has it at the top."""
    package = Path(__file__).parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parent.parent / "experiments"

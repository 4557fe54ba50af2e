import os
import subprocess
import sys

from support import REFERENCE


def test_tables_are_utf8_whatever_the_locale(tmp_path):
    bank = tmp_path / "bank.csv"
    bank.write_text((REFERENCE / "models/3pl_bank.csv").read_text().replace("I001", "θ1"), "utf-8")
    command = [sys.executable, "-m", "thetagrid", "bank", "convert", bank, "--format", "csv"]
    outcome = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert "θ1," in outcome.stdout.decode("utf-8"), outcome.stderr

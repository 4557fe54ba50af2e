"""A DataFrame as text, in each output format."""

import json

import pandas as pd


def render(table: pd.DataFrame, format: str = "table") -> str:
    """CSV and JSON keep full precision."""
    if format == "csv":
        return table.to_csv(index=False, lineterminator="\n")
    if format == "json":
        return json.dumps(table.astype(object).where(table.notna(), None).to_dict("records")) + "\n"
    return table.to_string(index=False) + "\n"

"""The `--json` option that several commands share, and its output."""

import json
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value instead of tables.")]


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))

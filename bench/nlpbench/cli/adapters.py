"""The commands `nlpbench systems`, which lists the adapters, and `nlpbench init`, which scaffolds one."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from nlpbench.cli.output import JsonOption, print_json
from nlpbench_corpora.errors import InputError

_SCAFFOLD_DIRECTORY = Path(__file__).parent.parent / "suite/scaffold"


def list_systems(json: JsonOption = False) -> None:
    """List the adapters and their options."""
    from dataclasses import asdict

    from nlpbench.cli.adapter_listing import list_adapters
    from nlpbench.console.output import create_plain_console, print_table, print_text

    adapters = list_adapters()
    if json:
        print_json([asdict(adapter) for adapter in adapters])
        return
    console = create_plain_console()
    for adapter in adapters:
        print_text(console, f"{adapter.name} ({adapter.task or 'any task'}): {adapter.summary}", "bold")
        if adapter.problem:
            print_text(console, adapter.problem, "yellow")
        if adapter.options:
            rows = ([option.name, option.default, option.meaning] for option in adapter.options)
            print_table(console, ["Option", "Default", "Meaning"], rows, text_columns=3)
        console.print()


def write_scaffold(directory: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path()) -> None:
    """Write an example suite and adapter to DIR."""
    file_names = ("nlpbench.toml", "tagger.py")
    for name in file_names:
        if (directory / name).exists():
            raise InputError(f"{directory / name} already exists. Move it, or pass another directory.")
    directory.mkdir(parents=True, exist_ok=True)
    for name in file_names:
        shutil.copyfile(_SCAFFOLD_DIRECTORY / name, directory / name)
    paths = " and ".join(str(directory / name) for name in file_names)
    print(f"Wrote {paths}. In that directory, run: nlpbench run")

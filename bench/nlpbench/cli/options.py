"""The argument and the options with which several commands select a suite and its cells."""

from typing import Annotated

import typer

SuiteArgument = Annotated[
    str | None,
    typer.Argument(help="A TOML file or a built-in suite's name. Default: ./nlpbench.toml, otherwise demo."),
]
DeviceOption = Annotated[
    list[str] | None, typer.Option(metavar="cpu|cuda", help="Repeatable. Default: the CPU and any GPU.")
]
OnlyOption = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Select a system, a corpus or system/corpus. Repeatable."),
]

"""Plots the attention weights of a suite's Transformer for one text."""

from importlib.util import find_spec
from pathlib import Path

from nlpbench.console.progress import ProgressReporter
from nlpbench.host.errors import CellError
from nlpbench.host.locks import lock_machine
from nlpbench.runner.executor import LocalExecutor
from nlpbench.runner.pipeline import Pipeline
from nlpbench.runner.plan import Plan, PlanOptions
from nlpbench.suite.loader import Suite
from nlpbench.worker.messages import AttentionReply, AttentionRequest
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.extras import format_install_advice

_INCHES_PER_TOKEN = 0.14
_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


def draw_attention(*, suite: str | None, system: str, text: str, kind: str, output_path: Path) -> str:
    """Write the attention maps to `output_path`, and return the generated summary of `text`.

    `system` is a system name or `system/corpus`. `kind` is "source", "encoder" or "decoder".
    """
    if not find_spec("matplotlib"):
        raise InputError(f"Attention plots require matplotlib. {format_install_advice('pictures')}")
    if output_path.suffix.lower() not in _IMAGE_SUFFIXES:
        raise InputError(f"The output path {output_path} must end in one of {', '.join(_IMAGE_SUFFIXES)}.")
    plan = Plan(Suite(suite), PlanOptions(devices=["cpu"], only=[system]))
    spec = plan.specs[0]
    if spec.system.config.adapter != "transformer":
        raise InputError(
            f"The system {spec.system.name} uses the adapter {spec.system.config.adapter!r}. "
            "Attention plots require the adapter 'transformer'."
        )
    reporter = ProgressReporter(quiet=False)
    try:
        with lock_machine(reporter):
            cell = plan.create_runnable_cell(spec, seed_count=1)
            Pipeline(LocalExecutor(reporter)).prepare_cell(cell)
            with cell.start_loaded_worker(cell.models[0]) as (worker, _):
                reply = worker.call(AttentionRequest(text=text, kind=kind))
    except CellError as error:
        raise InputError(f"{spec.title}: {error}") from None
    _write_heatmaps(reply, f"{spec.system.name}, {kind} attention: {reply['summary']}", output_path)
    return reply["summary"]


def _write_heatmaps(reply: AttentionReply, title: str, output_path: Path) -> None:
    from matplotlib.figure import Figure

    layers = reply["weights"]
    row_tokens, column_tokens = reply["rows"], reply["columns"]
    size = (
        len(layers[0]) * (len(column_tokens) * _INCHES_PER_TOKEN + 0.3) + 2,
        len(layers) * (len(row_tokens) * _INCHES_PER_TOKEN + 0.4) + 1.5,
    )
    figure = Figure(figsize=size, layout="constrained")
    axes_grid = figure.subplots(len(layers), len(layers[0]), squeeze=False, sharex=True, sharey=True)
    for layer, heads in enumerate(layers):
        for head, weights in enumerate(heads):
            axes = axes_grid[layer, head]
            image = axes.imshow(weights, vmin=0, vmax=1, cmap="Blues")
            axes.set_title(f"Layer {layer + 1}, head {head + 1}", fontsize=9)
            axes.set_xticks(
                range(len(column_tokens)), column_tokens, rotation=90, fontsize=7, parse_math=False
            )
            axes.set_yticks(range(len(row_tokens)), row_tokens, fontsize=7, parse_math=False)
    figure.colorbar(image, ax=axes_grid, shrink=0.6, pad=0.01, label="Weight")
    figure.suptitle(title, parse_math=False)
    output_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(output_path)

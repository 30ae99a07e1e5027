"""The commands `nlpbench models export` and `nlpbench models import`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nlpbench.cli.options import OnlyOption, SuiteArgument
from nlpbench_corpora.errors import InputError

if TYPE_CHECKING:
    from nlpbench.runner.models.model import Model

app = typer.Typer(help="Export and import trained models.", no_args_is_help=True, rich_markup_mode=None)

ArchiveArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A tar file.")]


def _iterate_trainable_models(suite: str | None, only: list[str] | None) -> Iterator[tuple[str, Model]]:
    """Yield the title and the model of each trainable model in `suite`, a tagger before its summarizer."""
    from nlpbench.host.errors import CellFailedError, CellSkippedError
    from nlpbench.runner.plan import Plan, PlanOptions
    from nlpbench.suite.loader import Suite

    plan = Plan(Suite(suite), PlanOptions(devices=["cpu"], only=only or (), expands_sweeps=False))
    seen_keys = set()
    for spec in plan.specs:
        try:
            cell = plan.create_cell(spec)
        except (CellFailedError, CellSkippedError) as error:
            print(f"{spec.title}: skipped. {error}")
            continue
        for model in (cell.tagger, *cell.models):
            if model and model.corpus and model.key not in seen_keys:
                seen_keys.add(model.key)
                yield f"{model.system.name} on {model.corpus.name}, seed {model.seed}", model


@app.command("export")
def export_models(archive: ArchiveArgument, suite: SuiteArgument = None, only: OnlyOption = None) -> None:
    """Write the suite's trained models to an archive."""
    from nlpbench.runner.models.archives import export_models_to_archive

    if archive.exists():
        raise InputError(f"{archive} already exists. Move it, or pass another file name.")
    trained_models = []
    for title, model in _iterate_trainable_models(suite, only):
        if digest := model.get_digest():
            trained_models.append(model)
        print(f"{title}: {digest or 'not trained yet'}")
    if not trained_models:
        raise InputError("The suite has no trained model to export. Run `nlpbench run` first.")
    export_models_to_archive(trained_models, archive)


@app.command("import")
def import_models(archive: ArchiveArgument, suite: SuiteArgument = None, only: OnlyOption = None) -> None:
    """Replace locally trained models with those in an archive. Import only archives that you trust."""
    from nlpbench.runner.models.archives import import_model_from_archive

    imported_count = 0
    for title, model in _iterate_trainable_models(suite, only):
        if import_model_from_archive(model, archive):
            imported_count += 1
            print(f"{title}: {model.get_digest()}")
        else:
            print(f"{title}: not in the archive")
    if not imported_count:
        raise InputError(f"{archive} has no model for this suite's training options and corpora.")

"""The commands of `nlpbench corpora`: `list`, `fetch`, `describe` and `unknown`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nlpbench.cli.output import JsonOption, print_json
from nlpbench_corpora.errors import InputError

app = typer.Typer(help="List, fetch and describe corpora.", rich_markup_mode=None)

SuiteOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The suite that declares the corpus.")]


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, json: JsonOption = False) -> None:
    if context.invoked_subcommand is None:
        list_corpora(json)


@app.command("list")
def list_corpora(json: JsonOption = False) -> None:
    """List the built-in corpora and those in NLPBENCH_DATA."""
    from nlpbench.console.output import create_plain_console, print_table, print_text
    from nlpbench_corpora.catalogue import CATALOGUE, find_entry
    from nlpbench_corpora.locate import list_user_corpora, open_corpus
    from nlpbench_corpora.util.directories import get_data_directory

    listing = []
    for name in [*CATALOGUE, *list_user_corpora()]:
        entry = CATALOGUE.get(name)
        state: dict[str, Any]
        try:
            corpus = open_corpus(name, fetch=False)
            entry = find_entry(corpus)
            state = {"task": corpus.task, "splits": list(corpus.splits), "note": corpus.note, "problem": None}
        except InputError as error:
            state = {"task": entry and entry.task, "splits": [], "note": None, "problem": str(error)}
        listing.append(
            {
                "name": name,
                "title": entry and entry.title,
                "licence": entry and entry.licence,
                "downloadable": bool(entry and entry.sources),
                **state,
            }
        )
    if json:
        print_json(listing)
        return
    console = create_plain_console()
    rows = (
        [
            item["name"],
            item["task"] or "",
            ", ".join(item["splits"]) or ("not downloaded" if item["downloadable"] else "missing"),
            item["title"] or "",
            item["licence"] or "",
        ]
        for item in listing
    )
    print_table(console, ["Name", "Task", "Available splits", "Title", "Licence"], rows, text_columns=5)
    print_text(
        console,
        f"Data directory: {get_data_directory()}. Get a missing corpus with: nlpbench corpora fetch NAME",
        "dim",
    )


@app.command("fetch")
def fetch_corpora(names: Annotated[list[str], typer.Argument(metavar="NAME...")]) -> None:
    """Download corpora, or print manual download instructions."""
    from nlpbench_corpora.locate import open_corpus

    for name in names:
        corpus = open_corpus(name)
        for split in corpus.splits:
            state = "matches the release" if corpus.is_verified(split) else "is available"
            print(f"{name}: {corpus.describe_difference(split) or f'The {split} split {state}.'}")


@app.command("describe")
def print_corpus_statistics(
    name: str,
    suite: SuiteOption = None,
    json: JsonOption = False,
) -> None:
    """Show counts, labels, nesting, and overlap with the train split."""
    from nlpbench.console.output import create_plain_console, print_table, print_text
    from nlpbench.suite.loader import Suite
    from nlpbench.tasks.alignment import count_unreachable_entities
    from nlpbench.tasks.registry import TASKS
    from nlpbench_corpora.catalogue import find_entry
    from nlpbench_corpora.split_statistics import describe_corpus

    corpus = Suite(suite).open_corpus(name)
    splits = describe_corpus(corpus)
    unreachable_counts = {key: count_unreachable_entities(corpus, key).entities for key in splits}
    if json:
        by_split = {
            key: vars(split)
            | {"labels": dict(sorted(split.labels.items())), "off_token_boundaries": unreachable_counts[key]}
            for key, split in splits.items()
        }
        print_json(
            {
                "name": name,
                "task": corpus.task,
                "language": corpus.language,
                "note": corpus.note,
                "splits": by_split,
            }
        )
        return
    console = create_plain_console()
    entry = find_entry(corpus)
    heading = f"{entry.title}. By {entry.credit.rstrip('.')}. Licence: {entry.licence}." if entry else name
    print_text(console, heading, "bold")
    for note in filter(None, [corpus.note, *(split.difference for split in splits.values())]):
        print_text(console, f"Note: {note}", "yellow")
    count_names = ["documents"]
    if any(split.unannotated_documents for split in splits.values()):
        count_names.append("unannotated_documents")
    count_names.append("words")
    if TASKS[corpus.task].has_entities:
        count_names += ["entities", "nested_entities", "deepest_nesting"]
    rows = [
        [key.replace("_", " "), *(f"{getattr(split, key):,}" for split in splits.values())]
        for key in count_names
    ]
    if any(split.content.is_raw for split in corpus.splits.values()):
        rows.append(["off token boundaries", *(f"{count:,}" for count in unreachable_counts.values())])
    rows.append(
        [
            "also in train",
            *(
                "–" if split.also_in_train is None else f"{split.also_in_train:,}"
                for split in splits.values()
            ),
        ]
    )
    rows.append(["verified as released", *("yes" if split.verified else "no" for split in splits.values())])
    for label in sorted({label for split in splits.values() for label in split.labels}):
        rows.append([f"label {label}", *(f"{split.labels[label]:,}" for split in splits.values())])
    print_table(console, ["", *splits], rows)


@app.command("unknown")
def print_unknown_token_rates(
    name: str,
    *,
    word_sizes: Annotated[
        list[int] | None,
        typer.Option(
            "--words", metavar="N", min=1, help="Word vocabulary size. Repeatable. Default: 50000 and 25000."
        ),
    ] = None,
    subword_sizes: Annotated[
        list[int] | None,
        typer.Option(
            "--pieces", metavar="N", min=100, help="Subword vocabulary size. Repeatable. Default: 25000."
        ),
    ] = None,
    subword_model: Annotated[
        Path | None,
        typer.Option("--pieces-model", metavar="FILE", help="A SentencePiece model, such as BPEmb's."),
    ] = None,
    suite: SuiteOption = None,
    json: JsonOption = False,
) -> None:
    """Show word and subword out-of-vocabulary rates of the summaries."""
    from dataclasses import asdict

    from nlpbench.console.output import create_plain_console, print_table
    from nlpbench.suite.loader import Suite
    from nlpbench.tasks.registry import TASKS
    from nlpbench_adapters.summarization.neural.vocabulary_coverage import compute_coverage

    corpus = Suite(suite).open_corpus(name)
    if TASKS[corpus.task].has_entities or "train" not in corpus.splits:
        raise InputError(f"{name} needs a train split of summaries to build the vocabularies from.")
    if not (word_sizes or subword_sizes or subword_model):
        word_sizes = [50_000, 25_000]
        subword_sizes = [25_000]
    try:
        rows = compute_coverage(
            corpus,
            word_sizes=word_sizes or (),
            subword_sizes=subword_sizes or (),
            subword_model_path=str(subword_model) if subword_model else None,
        )
    except ValueError as error:
        raise InputError(str(error)) from None
    if json:
        print_json([asdict(row) for row in rows])
        return
    cells = (
        [row.tokens, f"{row.size:,}", *(f"{percent:.3f}%" for percent in row.unknown_percent.values())]
        for row in rows
    )
    print_table(
        create_plain_console(), ["Tokens", "Size", *(f"Unknown in {split}" for split in corpus.splits)], cells
    )

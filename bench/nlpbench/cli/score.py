"""The commands `nlpbench score` and `nlpbench correlate`, which score existing outputs in files."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from nlpbench.cli.output import JsonOption, print_json
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.options import Offsets, ReadOptions
from nlpbench_corpora.languages import normalize_language
from nlpbench_corpora.scoring import VertOptions

if TYPE_CHECKING:
    from nlpbench.metrics.evaluation import Evaluation

app = typer.Typer(help="Score existing predictions in files.", no_args_is_help=True, rich_markup_mode=None)

_COLUMN_HELP = "1-based. Applies to the gold file, and to predictions with the same layout."

EncodingOption = Annotated[str, typer.Option(metavar="NAME", help="The encoding of all input files.")]
FieldOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The summary's field or column. Default: headline.")
]
FormatOption = Annotated[
    Literal["jsonl", "csv", "unquoted-tsv", "parquet"] | None,
    typer.Option(help="Default: detected from the file extension."),
]
PredictedFieldOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The field of the predictions. Default: the gold field.")
]
StemOption = Annotated[bool, typer.Option("--stem", help="ROUGE: apply Porter's stemmer.")]
MaxBytesOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="ROUGE: truncate all texts to N bytes.")
]
LanguageOption = Annotated[
    str | None,
    typer.Option(metavar="CODE", help="VERT: selects the model and stop words. ROUGE: must be English."),
]
EncoderOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="VERT: a sentence-transformers model, or InferSent's weights."),
]
GloveOption = Annotated[str | None, typer.Option(metavar="FILE", help="VERT: InferSent's word vectors.")]
VectorsOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="VERT: a file of word vectors, or a model.")
]
AlphaOption = Annotated[
    float | None, typer.Option(metavar="X", min=1e-9, help="VERT: the maximum Word Mover's Distance.")
]
FormulaOption = Annotated[
    Literal["linear", "tanh"], typer.Option(help="VERT: the formula that combines similarity and distance.")
]


@app.command("ner")
def score_ner(
    gold: Annotated[
        Path,
        typer.Argument(help="The gold file. Without PREDICTED, its last two columns are gold and predicted."),
    ],
    predicted: Annotated[
        Path | None, typer.Argument(help="Predictions for the same tokens, in any format.")
    ] = None,
    *,
    rules: Annotated[
        str | None, typer.Option(metavar="cnec1.0|cnec2.0", help="Apply CNEC's scoring rules.")
    ] = None,
    label_mappings: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="OLD=NEW", help="Rename a predicted label; OLD= drops it. Repeatable."),
    ] = None,
    token_column: Annotated[int | None, typer.Option(metavar="N", help=_COLUMN_HELP)] = None,
    label_column: Annotated[int | None, typer.Option(metavar="N", help=_COLUMN_HELP)] = None,
    predicted_label_column: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="1-based. Overrides --label-column for the predictions."),
    ] = None,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="The field of tokens or text.")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="The field of tags or spans.")] = None,
    predicted_field: PredictedFieldOption = None,
    tag_names: Annotated[
        str | None, typer.Option(metavar="O,B-PER,...", help="The names of integer tags, in index order.")
    ] = None,
    raw_text: Annotated[
        bool, typer.Option("--raw-text", help="Score character spans even if the files have tokens.")
    ] = False,
    offsets: Annotated[
        Offsets | None, typer.Option(help="Convert character spans from this convention.")
    ] = None,
    predicted_offsets: Annotated[
        Offsets | None, typer.Option(help="Overrides --offsets for the predictions.")
    ] = None,
    encoding: EncodingOption = "utf-8",
    json: JsonOption = False,
) -> None:
    """Score named entities with the strict span F-score."""
    from nlpbench.scoring.entities import score_ner_files

    for entry in label_mappings or ():
        if "=" not in entry:
            raise InputError(f"--map must have the form OLD=NEW, not {entry!r}.")
    evaluation = score_ner_files(
        gold,
        predicted,
        rules=rules,
        label_map=dict(entry.split("=", 1) for entry in label_mappings or ()),
        encoding=encoding,
        token_column=token_column,
        label_column=label_column,
        source=source,
        target=target,
        predicted_field=predicted_field,
        tag_names=tag_names.split(",") if tag_names else None,
        raw_text=raw_text,
        offsets=offsets,
        predicted_label_column=predicted_label_column,
        predicted_offsets=predicted_offsets,
    )
    _print_evaluation(evaluation, json)


@app.command("summaries")
def score_summaries(
    references: Annotated[list[Path], typer.Argument(metavar="REFERENCE...", help="One file per reference.")],
    *,
    predicted: Annotated[
        Path, typer.Option(metavar="FILE", help="One summary per line, as text or as a field of a row.")
    ],
    metric: Annotated[
        str,
        typer.Option(metavar="NAME", help="rouge-raw-full, rouge-raw, rouge, vert, or a plug-in's metric."),
    ] = "rouge-raw-full",
    field: FieldOption = None,
    predicted_field: PredictedFieldOption = None,
    stem: StemOption = False,
    max_bytes: MaxBytesOption = None,
    measure: Annotated[
        Literal["f1", "recall"], typer.Option(help="ROUGE: the measure with a confidence interval.")
    ] = "f1",
    language: LanguageOption = None,
    encoder: EncoderOption = None,
    glove: GloveOption = None,
    vectors: VectorsOption = None,
    alpha: AlphaOption = None,
    formula: FormulaOption = "linear",
    format: FormatOption = None,
    encoding: EncodingOption = "utf-8",
    json: JsonOption = False,
) -> None:
    """Score summaries with ROUGE-RAW, ROUGE, VERT or a plug-in metric."""
    from nlpbench.scoring.summaries import score_summary_files

    evaluation = score_summary_files(
        references,
        predicted,
        field=field,
        predicted_field=predicted_field,
        format=format,
        encoding=encoding,
        metric=metric,
        stem=stem,
        max_bytes=max_bytes,
        measure=measure,
        language=language,
        vert=VertOptions(encoder=encoder, glove=glove, vectors=vectors, alpha=alpha, formula=formula),
    )
    _print_evaluation(evaluation, json)


@app.command("alpha")
def calibrate_vert_alpha(
    references: Annotated[
        list[Path], typer.Argument(metavar="REFERENCE...", help="Two or more reference files.")
    ],
    *,
    vectors: VectorsOption = None,
    language: LanguageOption = "en",
    field: FieldOption = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Calibrate VERT's alpha for word vectors, by the paper's method."""
    from nlpbench.metrics.vert.metric import VertModels, calibrate_alpha
    from nlpbench.scoring.streams import spool_streams
    from nlpbench_corpora.formats.summaries import read_aligned_texts, validate_field_options

    options = ReadOptions(encoding, target=field)
    with spool_streams(references) as paths:
        validate_field_options(paths, options, None)
        documents = [[article.input, *article.gold] for article in read_aligned_texts(paths, options)]
    models = VertModels(VertOptions(vectors=vectors), normalize_language(language or "en"))
    print(calibrate_alpha(documents, models))


def correlate_metrics(
    ratings: Annotated[Path, typer.Argument(help="A table with the columns reference, summary and rating.")],
    *,
    metric: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable. Default: rouge or rouge-raw-full, and vert."),
    ] = None,
    columns: Annotated[
        tuple[str, str, str],
        typer.Option(metavar="REFERENCE SUMMARY RATING", help="The names of the three columns."),
    ] = ("reference", "summary", "rating"),
    stem: StemOption = False,
    max_bytes: MaxBytesOption = None,
    language: LanguageOption = None,
    encoder: EncoderOption = None,
    glove: GloveOption = None,
    vectors: VectorsOption = None,
    alpha: AlphaOption = None,
    formula: FormulaOption = "linear",
    format: FormatOption = None,
    encoding: EncodingOption = "utf-8",
    json: JsonOption = False,
) -> None:
    """Correlate each metric's scores with human ratings."""
    from dataclasses import asdict

    from nlpbench.analysis import correlation
    from nlpbench.console.output import create_plain_console, print_table, print_text
    from nlpbench.scoring.streams import spool_streams

    with spool_streams([ratings]) as (path,):
        results = correlation.correlate(
            path,
            metrics=metric or (),
            columns=columns,
            stem=stem,
            max_bytes=max_bytes,
            language=language,
            vert=VertOptions(encoder=encoder, glove=glove, vectors=vectors, alpha=alpha, formula=formula),
            format=format,
            encoding=encoding,
        )
    summary_count = results[0].documents + results[0].omitted_documents
    for result in results:
        if result.omitted_documents:
            print(
                f"Warning: {result.metric} is undefined for {result.omitted_documents:,} of the "
                f"{summary_count:,} summaries, which its correlation omits.",
                file=sys.stderr,
            )
    if json:
        print_json(list(map(asdict, results)))
        return
    rows = (
        [
            result.metric,
            *(
                "–" if value is None else f"{value:.3g}"
                for value in (result.pearson, result.pearson_p, result.spearman, result.spearman_p)
            ),
        ]
        for result in results
    )
    console = create_plain_console()
    print_table(console, ["Metric", "Pearson", "p", "Spearman", "p"], rows)
    signatures = " ".join(dict.fromkeys(result.signature for result in results))
    print_text(console, f"Summaries: {summary_count:,}. {signatures}", "dim")


def _print_evaluation(evaluation: Evaluation, json: bool) -> None:
    for warning in evaluation.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    if json:
        print_json(evaluation.as_json())
        return
    from nlpbench.console.output import create_plain_console, print_table, print_text

    console = create_plain_console()
    if evaluation.labels:
        label_rows = (
            [
                name,
                *(f"{value:.2f}" for value in (score.precision, score.recall, score.f1)),
                *map(str, (score.correct, score.predicted, score.gold)),
            ]
            for name, score in evaluation.labels.items()
        )
        print_table(console, ["Label", "P", "R", "F", "Correct", "Predicted", "Gold"], label_rows)
        console.print()
    measure = evaluation.headline.measure
    decimals = evaluation.info.decimals
    view_rows = (
        [
            name,
            *(
                f"{value:.{decimals}f}"
                for value in (
                    [score.value] if measure == "value" else [score.precision, score.recall, score.f1]
                )
            ),
            " to ".join(f"{bound:.{decimals}f}" for bound in score.interval) if score.interval else "–",
        ]
        for name, score in evaluation.scores.items()
    )
    headings = (
        ["Mean", "95% interval"]
        if measure == "value"
        else ["P", "R", "F", f"95% interval of {measure[0].upper()}"]
    )
    print_table(console, [evaluation.metric, *headings], view_rows)
    print_text(console, f"Documents: {evaluation.documents:,}. Signature: {evaluation.signature}", "dim")
    if evaluation.rouge_raw:
        f_scores = " / ".join(f"{score.f1:.2f}" for score in evaluation.rouge_raw.scores.values())
        print_text(
            console,
            f"SumeCzech's published scores use --metric rouge-raw, which gives F 1 / 2 / L: {f_scores}",
        )

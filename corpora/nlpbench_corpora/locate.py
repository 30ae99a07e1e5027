"""Opens a corpus by name, from the catalogue or from a subdirectory of the data directory."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nlpbench_corpora.archives import iterate_archive_levels, list_files
from nlpbench_corpora.catalogue import (
    CATALOGUE,
    SUMDATA_DIRECTORY,
    SUMDATA_TEST_SUBDIRECTORIES,
    CatalogueEntry,
)
from nlpbench_corpora.corpus import Corpus, Split
from nlpbench_corpora.errors import CorpusMissingError, InputError, format_suggestion
from nlpbench_corpora.formats.detection import detect_task
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.rows import detect_row_format, read_rows
from nlpbench_corpora.formats.text_files import read_numbered_lines
from nlpbench_corpora.split_files import SplitFiles, match_catalogue_names, match_split_words
from nlpbench_corpora.util.directories import get_data_directory

DOWNLOAD_DIRECTORY = "nlpbench-download"
"""The subdirectory of a corpus directory that keeps downloaded files separate from the user's files."""


class _SearchResult(NamedTuple):
    directory: Path
    files: SplitFiles
    note: str | None


def open_corpus(name: str, *, fetch: bool = True, options: ReadOptions | None = None) -> Corpus:
    """Return the corpus `name`. With `fetch`, a missing corpus that has a public source is downloaded.

    `options` apply to files whose format the catalogue does not fix.
    """
    options = options or ReadOptions()
    if name not in CATALOGUE:
        return _open_user_corpus(name, options)
    entry = CATALOGUE[name]
    result = _find_or_download_files(entry, fetch=fetch)
    if entry.accepts_any_names:
        corpus = _build_detected_corpus(name, result, options)
        if corpus.task != entry.task:  # a user-defined corpus with the same name
            return corpus
        return replace(corpus, language=entry.language, releases=entry.releases)
    return Corpus(
        name,
        entry.task,
        {split: Split(entry.task, paths, entry.options) for split, paths in result.files.items()},
        language=entry.language,
        rules=entry.rules,
        note=result.note or entry.note,
        releases=entry.releases,
        scoring=entry.scoring,
    )


def list_user_corpora() -> list[str]:
    """Return the names of the subdirectories of the data directory that hold no built-in corpus."""
    directories = (path for path in sorted(get_data_directory().glob("[!.]*")) if path.is_dir())
    return [path.name for path in directories if path.name not in CATALOGUE and not _is_sumdata(path)]


def read_note(paths: Iterable[Path]) -> str | None:
    """Return the text of the NOTE.txt files among `paths` as one line, or None if there is no text."""
    note_paths = dict.fromkeys(path for path in paths if path.name == "NOTE.txt" and path.is_file())
    return (
        " ".join(
            word for path in note_paths for _, line in read_numbered_lines(path) for word in line.split()
        )
        or None
    )


def _search_directory(
    directory: Path, match_files: Callable[[list[Path]], SplitFiles], *, excluded: Path | None = None
) -> _SearchResult:
    """Unpacked files take precedence over archived ones, and those over files in nested archives."""
    paths = [path for path in list_files(directory) if excluded not in path.parents]
    files = match_files(paths)
    if "test" not in files or "train" not in files:
        for level_paths in iterate_archive_levels(directory):
            level_files = match_files(level_paths)
            files = level_files | files
            paths += level_paths
            if "test" in files:
                break
    return _SearchResult(directory, files, read_note(paths))


def _match_entry_files(entry: CatalogueEntry, paths: list[Path]) -> SplitFiles:
    if entry.accepts_any_names:
        # A copy of the source repository has other files with "test" or "train" in their names.
        release_files = match_catalogue_names(entry, paths)
        return release_files if release_files.keys() == entry.files.keys() else match_split_words(paths)
    if entry.sumdata_subdirectories:
        excluded = SUMDATA_TEST_SUBDIRECTORIES.difference(entry.sumdata_subdirectories)
        paths = [path for path in paths if path.parent.name.lower() not in excluded]
    return match_catalogue_names(entry, paths)


def _match_sumdata_files(entry: CatalogueEntry, paths: list[Path]) -> SplitFiles:
    included = entry.sumdata_subdirectories
    return match_catalogue_names(entry, [path for path in paths if path.parent.name.lower() in included])


def _is_sumdata(directory: Path) -> bool:
    """Whether `directory` holds the files of DUC or Gigaword, rather than a user-defined corpus."""
    if directory.name != SUMDATA_DIRECTORY:
        return False
    try:
        return any(
            _search_directory(directory, partial(_match_sumdata_files, entry)).files
            for entry in CATALOGUE.values()
            if entry.sumdata_subdirectories
        )
    except InputError:  # listed as a corpus, so that the listing shows the error
        return False


def _search_built_in_files(entry: CatalogueEntry) -> _SearchResult:
    """Search the first location that holds any split, so that two copies of a corpus are never mixed."""
    directory = get_data_directory() / entry.directory
    match_files = partial(_match_entry_files, entry)
    result = _search_directory(directory, match_files, excluded=directory / DOWNLOAD_DIRECTORY)
    if result.files:
        return result
    if entry.sumdata_subdirectories:
        return _search_directory(
            get_data_directory() / SUMDATA_DIRECTORY, partial(_match_sumdata_files, entry)
        )
    download = _search_directory(directory / DOWNLOAD_DIRECTORY, match_files)
    return download._replace(note=result.note or download.note)


def _find_or_download_files(entry: CatalogueEntry, *, fetch: bool) -> _SearchResult:
    directory = get_data_directory() / entry.directory
    result = _search_built_in_files(entry)
    download_error = ""
    if not result.files and entry.sources and fetch:
        download_error = _try_download(entry, directory / DOWNLOAD_DIRECTORY)
        result = _search_built_in_files(entry)
    if "test" in result.files:
        return result
    if result.files:
        present_names = ", ".join(paths[0].name for paths in result.files.values())
        alternative = ", or move those files away to download the corpus" if entry.sources else ""
        raise CorpusMissingError(
            f"{result.directory} holds {present_names}, but not the test split of {entry.title}. "
            f"Add {entry.files['test'][0]}{alternative}."
        )
    file_names = ", ".join(names[0] for names in entry.files.values())
    message = (
        f"{entry.title} is not on this machine. {download_error}{entry.instructions}, and put the archive "
        f"or its files ({file_names}) into {directory}"
    )
    if entry.sumdata_subdirectories:
        message += f". For DUC and Gigaword together, put the sumdata archive into {result.directory}"
    raise CorpusMissingError(message)


def _try_download(entry: CatalogueEntry, target_directory: Path) -> str:
    """Download `entry` if possible. Return the sentence to report if its files are still missing."""
    if os.environ.get("NLPBENCH_NO_DOWNLOAD", "").lower() not in ("", "0", "false"):
        return "NLPBENCH_NO_DOWNLOAD forbids its download. "

    # Lazy import: httpx, rich and tenacity are slow to import, and most calls download nothing.
    from nlpbench_corpora.downloads.client import DownloadError
    from nlpbench_corpora.downloads.install import download_corpus

    try:
        download_corpus(entry, target_directory)
    except DownloadError as error:
        return f"The download failed: {error}. "
    return f"{target_directory} has none of the expected files; delete it to download again. "


def _open_user_corpus(name: str, options: ReadOptions) -> Corpus:
    directory = get_data_directory() / name
    result = _search_directory(directory, match_split_words)
    if "test" in result.files:
        return _build_detected_corpus(name, result, options)
    if directory.is_dir():
        raise CorpusMissingError(f"{directory} has no file with 'test' in its name. Add the test split.")
    raise CorpusMissingError(
        f"{name!r} is neither built in nor a directory in {get_data_directory()}. Put its train, dev and "
        f"test files into {directory}. {format_suggestion(name, [*CATALOGUE, *list_user_corpora()])}"
    )


def _build_detected_corpus(name: str, result: _SearchResult, options: ReadOptions) -> Corpus:
    """Build a corpus whose task and format are detected from its test file."""
    task = detect_task(result.files["test"], options)
    test_path = result.files["test"][0]
    if task == "summarization" and not options.source and detect_row_format(test_path, options):
        row = next(read_rows(test_path, options), None)
        if row and not row.find_key("text") and row.find_key("abstract"):
            options = replace(options, source="abstract")
    splits = {split: Split(task, paths, options) for split, paths in result.files.items()}
    return Corpus(name, task, splits, note=result.note)

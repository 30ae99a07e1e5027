"""Loads a suite, which lists the systems, corpora and settings to measure, and opens its corpora."""

import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from nlpbench.suite.schema import CorpusConfig, SuiteConfig, SystemConfig, format_validation_error
from nlpbench_corpora.corpus import SPLITS, Corpus, Split
from nlpbench_corpora.errors import InputError, format_suggestion
from nlpbench_corpora.formats.detection import detect_task
from nlpbench_corpora.formats.options import ReadOptions
from nlpbench_corpora.formats.text_files import read_numbered_lines
from nlpbench_corpora.formats.validation import validate_read_options
from nlpbench_corpora.locate import open_corpus, read_note
from nlpbench_corpora.scoring import ScoringOptions
from nlpbench_corpora.util.paths import relocate_path

BUILT_IN_SUITE_DIRECTORY = Path(__file__).parent / "builtin"
_DEFAULT_FILE_NAME = "nlpbench.toml"


class Relocation(NamedTuple):
    """Maps a path in `working_tree` to the same path in `checkout`, a checkout of another revision."""

    working_tree: Path
    checkout: Path

    def __call__(self, path: Path) -> Path:
        return relocate_path(path, *self)


class Suite:
    def __init__(
        self, source: str | os.PathLike[str] | None = None, table: dict[str, Any] | None = None
    ) -> None:
        """Load `source`, a TOML file or a built-in suite's name. Default: `./nlpbench.toml`, or else `demo`.

        `table` replaces the parsed content of `source`, which then need not exist.
        """
        if source is None:
            source = _DEFAULT_FILE_NAME if Path(_DEFAULT_FILE_NAME).is_file() else "demo"
        built_in_paths = {path.stem: path for path in BUILT_IN_SUITE_DIRECTORY.glob("*.toml")}
        if table is not None or Path(source).is_file():
            self.path = Path(source)
            self.directory = Path(source).absolute().parent.resolve()
        elif str(source) in built_in_paths:
            self.path = built_in_paths[str(source)]
            self.directory = Path.cwd()
        else:
            raise InputError(
                f"{source} is neither a file nor a built-in suite. "
                f"{format_suggestion(str(source), built_in_paths)}"
            )
        self.name = self.path.stem
        self.relocation: Relocation | None = None
        try:
            if table is None:
                table = tomllib.loads("".join(f"{line}\n" for _, line in read_numbered_lines(self.path)))
            self.config = SuiteConfig.model_validate(table)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{self.path}: the file is not valid TOML: {error}") from None
        except ValidationError as error:
            raise InputError(f"{self.path}: {format_validation_error(error)}") from None

    @property
    def public_name(self) -> str:
        """The suite's argument for `nlpbench run`. It names no directory outside the working directory."""
        if self.path.parent == BUILT_IN_SUITE_DIRECTORY:
            return self.name
        path = self.directory / self.path.name
        return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name

    def create_error(self, key_path: str, problem: str) -> InputError:
        return InputError(f"{self.path}: {key_path}: {problem}")

    def get_setting(self, system: SystemConfig, name: str) -> Any:
        """Return the setting `name` of `system`, or else that of the suite."""
        return getattr(system, name) or getattr(self.config, name)

    def get_training_corpus_name(self, system: SystemConfig, corpus_name: str) -> str:
        corpus_config = self.config.corpora.get(corpus_name)
        return system.train_on or (corpus_config and corpus_config.train_on) or corpus_name

    def open_corpus(self, name: str, *, fetch: bool = True) -> Corpus:
        corpus_config = self.config.corpora.get(name)
        if corpus_config is None:
            return open_corpus(name, fetch=fetch)
        if corpus_config.test is None:
            corpus = open_corpus(
                corpus_config.base or name,
                fetch=fetch,
                options=corpus_config.merge_read_options(ReadOptions()),
            )
            if corpus_config.task not in (None, corpus.task):
                raise self.create_error(
                    f"corpora.{name}",
                    f"task is {corpus_config.task!r}, but {corpus.name} is a corpus for {corpus.task}.",
                )
        else:
            corpus = self._create_corpus_from_files(name, corpus_config)
        splits = {
            key: replace(split, options=corpus_config.merge_read_options(split.options))
            for key, split in corpus.splits.items()
        }
        if corpus_config.rules and corpus.task != "ner":
            raise self.create_error(
                f"corpora.{name}", f"rules is for entities, but this is a corpus for {corpus.task}."
            )
        paths = [path for split in splits.values() for path in split.files]
        try:
            validate_read_options(paths, corpus.task, corpus_config.merge_read_options(ReadOptions()))
        except InputError as error:
            raise self.create_error(f"corpora.{name}", str(error)) from None
        return replace(
            corpus,
            name=name,
            splits=splits,
            language=corpus_config.language or corpus.language,
            rules=corpus_config.rules or corpus.rules,
            scoring=self._merge_scoring_options(corpus_config, corpus.scoring),
        )

    def _merge_scoring_options(self, corpus_config: CorpusConfig, defaults: ScoringOptions) -> ScoringOptions:
        """Override `defaults` with the keys of `corpus_config`. The corpus's task validates the result."""
        options = corpus_config.model_dump(
            include=set(ScoringOptions.__annotations__) - {"metrics"}, exclude_none=True
        )
        if corpus_config.vert:
            options["vert"] = corpus_config.vert.build_options(self.directory)
        metrics = tuple(dict.fromkeys(corpus_config.metrics or defaults.metrics))
        return replace(defaults, metrics=metrics, explicit_options=tuple(options), **options)

    def _create_corpus_from_files(self, name: str, corpus_config: CorpusConfig) -> Corpus:
        files = {}
        for split in SPLITS:
            if names := corpus_config.get_file_names(split):
                files[split] = tuple(self.directory / Path(file).expanduser() for file in names)
                for path in files[split]:
                    if not path.is_file():
                        raise self.create_error(f"corpora.{name}.{split}", f"there is no file {path}.")
        task = corpus_config.task or detect_task(
            files["test"], corpus_config.merge_read_options(ReadOptions())
        )
        note = read_note(path.with_name("NOTE.txt") for paths in files.values() for path in paths)
        return Corpus(name, task, {split: Split(task, paths) for split, paths in files.items()}, note=note)

"""The pydantic schema of a suite file."""

import codecs
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from nlpbench_corpora.documents import TaskName
from nlpbench_corpora.errors import format_suggestion
from nlpbench_corpora.formats.options import Format, Offsets, ReadOptions
from nlpbench_corpora.languages import normalize_language
from nlpbench_corpora.scoring import VertOptions

_FileNames = str | Annotated[list[str], Field(min_length=1)] | None


class _Config(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        for key in table if isinstance(table, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {format_suggestion(key, cls.model_fields)}")
        return table


class VertConfig(_Config):
    encoder: str | None = None
    glove: str | None = None
    vectors: str | None = None
    alpha: PositiveFloat | None = None
    formula: Literal["linear", "tanh"] = "linear"

    def build_options(self, directory: Path) -> VertOptions:
        """Return the options, with each name that exists in `directory` resolved to its path."""
        names = {key: getattr(self, key) for key in ("encoder", "glove", "vectors")}
        paths = {
            key: str(directory / name) for key, name in names.items() if name and (directory / name).exists()
        }
        return VertOptions(**self.model_copy(update=paths).model_dump())


class CorpusConfig(_Config):
    task: TaskName | None = None
    base: str | None = None
    train: _FileNames = None
    dev: _FileNames = None
    test: _FileNames = None
    oodtest: _FileNames = None
    language: Annotated[str, AfterValidator(normalize_language)] | None = None
    rules: Literal["cnec1.0", "cnec2.0"] | None = None
    encoding: str | None = None
    format: Format | None = None
    token_column: PositiveInt | None = None
    label_column: PositiveInt | None = None
    source: str | None = None
    target: str | None = None
    tag_names: list[str] | None = None
    raw_text: bool | None = None
    offsets: Offsets | None = None
    train_on: str | None = None
    metrics: Annotated[list[str], Field(min_length=1)] | None = None
    stem: bool | None = None
    max_bytes: PositiveInt | None = None
    measure: Literal["f1", "recall"] | None = None
    vert: VertConfig | None = None

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if self.test is None and (self.train or self.dev or self.oodtest):
            raise ValueError('the test split is missing. Add test = "path/to/file".')
        if self.test is not None and self.base is not None:
            raise ValueError(f"test and base = {self.base!r} are mutually exclusive. Remove one of them.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}.") from None
        return self

    def get_file_names(self, split: str) -> list[str]:
        file_names = getattr(self, split) or []
        return [file_names] if isinstance(file_names, str) else file_names

    def merge_read_options(self, defaults: ReadOptions) -> ReadOptions:
        return replace(
            defaults, **self.model_dump(include=set(ReadOptions.__annotations__), exclude_none=True)
        )


class SweepConfig(_Config):
    threads: list[PositiveInt] = []
    batch_size: list[PositiveInt] = []


class _MeasurementConfig(_Config):
    """Settings of the suite that a system may override."""

    threads: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    warm_up_documents: PositiveInt | None = None
    seeds: PositiveInt | None = None
    timeout: PositiveFloat | None = None
    train_timeout: PositiveFloat | None = None
    max_memory_mb: PositiveFloat | None = None
    sweep: SweepConfig | None = None
    reuse: Literal["verify", "trust"] | None = None


class BudgetConfig(_Config):
    """Limits that `nlpbench check` enforces on `corpus`, or by default on all corpora of the system."""

    corpus: str | None = None
    min_score: FiniteFloat | None = None
    max_score: FiniteFloat | None = None
    max_batched_ms: PositiveFloat | None = None
    max_latency_ms: PositiveFloat | None = None
    max_latency_p50_ms: PositiveFloat | None = None
    max_latency_p95_ms: PositiveFloat | None = None
    max_ram_mb: PositiveFloat | None = None


class CheckConfig(_Config):
    quality_tolerance: NonNegativeFloat = 0.3
    time_tolerance: NonNegativeFloat = 3
    memory_tolerance: NonNegativeFloat = 5
    max_rounds: Annotated[int, Field(ge=6)] = 60
    max_seconds: PositiveFloat = 300
    max_seeds: Annotated[int, Field(ge=3)] = 5
    shared: list[str] = []


class SystemConfig(_MeasurementConfig):
    adapter: str
    python: str | None = None
    requirements: list[str] = []
    budget: Annotated[
        list[BudgetConfig], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)
    ] = []
    corpora: Annotated[list[str], Field(min_length=1)]
    options: dict[str, JsonValue] = {}
    publish_options: list[str] = []
    artifacts: list[str] = []
    label_map: dict[str, str] = {}
    train_on: str | None = None
    tagger: str | None = None
    expect_failure: bool | list[str] = False

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        for name in self.expect_failure if isinstance(self.expect_failure, list) else ():
            if name not in self.corpora:
                raise ValueError(
                    f"expect_failure lists {name!r}, which is not in corpora. "
                    f"{format_suggestion(name, self.corpora)}"
                )
        for name in filter(None, (budget.corpus for budget in self.budget)):
            if name not in self.corpora:
                raise ValueError(
                    f"budget.corpus is {name!r}, which is not in corpora. "
                    f"{format_suggestion(name, self.corpora)}"
                )
        for key in ("label_map", "tagger"):
            if key in self.options and ":" not in self.adapter:
                raise ValueError(
                    f"{key} is a key of the system, not an adapter option. Move it out of options."
                )
        return self

    def get_budgets(self, corpus: str) -> dict[str, float]:
        """Return the limits for `corpus` by key. A budget for that corpus overrides a general one."""
        budgets = [budget for name in (None, corpus) for budget in self.budget if budget.corpus == name]
        return {
            key: value for budget in budgets for key, value in budget if key != "corpus" and value is not None
        }

    def expects_failure(self, corpus: str) -> bool:
        return self.expect_failure if isinstance(self.expect_failure, bool) else corpus in self.expect_failure


class SuiteConfig(_MeasurementConfig):
    runs: PositiveInt = 10
    timed_documents: PositiveInt | Literal["all"] = 256
    prepare: str | None = None
    check: CheckConfig = CheckConfig()
    corpora: dict[str, CorpusConfig] = {}
    systems: Annotated[dict[str, SystemConfig], Field(min_length=1)]


def format_validation_error(error: ValidationError) -> str:
    """Format the first error in `error`, prefixed with the dotted path of its key."""
    details = error.errors()[0]
    # Pydantic also names the member of a union that it tried.
    keys = [
        str(key) for key in details["loc"] if key not in ("constrained-int", "str", "bool", "int", "float")
    ]
    prefix = f"{'.'.join(keys)}: " if keys else ""
    if details["type"] == "value_error":
        return f"{prefix}{details['ctx']['error']}"
    if details["type"] == "missing":
        return f"{prefix}this key is required."
    return f"{prefix}{details['msg']}, not {details['input']!r}."

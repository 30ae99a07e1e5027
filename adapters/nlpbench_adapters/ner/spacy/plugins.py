"""Finds the third-party plug-ins that a pipeline uses and their frameworks, without importing them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import EntryPoint, PackageNotFoundError, entry_points, requires
from importlib.util import find_spec
from pathlib import Path

from nlpbench_adapters.common.hidden_packages import FRAMEWORKS

FACTORY_GROUP = "spacy_factories"
ENCODER_FACTORIES = {"tok2vec", "transformer", "curated_transformer"}
OTHER_TASK_FACTORIES = {
    *("tagger", "morphologizer", "parser", "senter", "sentencizer", "attribute_ruler"),
    *("lemmatizer", "trainable_lemmatizer", "textcat", "textcat_multilabel", "entity_linker"),
    *(
        "span_finder",
        "merge_entities",
        "merge_noun_chunks",
        "merge_subtokens",
        "token_splitter",
        "doc_cleaner",
    ),
}
_ENTITY_FACTORIES = {
    *(
        "ner",
        "beam_ner",
        "spancat",
        "spancat_singlelabel",
        "entity_ruler",
        "future_entity_ruler",
        "span_ruler",
    ),
}
_TRANSFORMER_PACKAGES = {
    "spacy-transformers.": ("spacy_transformers", "transformers", "torch"),
    "spacy-curated-transformers.": ("spacy_curated_transformers", "torch"),
}
_FACTORY = re.compile(r'(?m)^factory = "(.+)"')
# thinc's own functions, such as Adam.v1, are in other registries.
_FUNCTION = re.compile(r'(?m)^@(?:architectures|misc|tokenizers|callbacks|vectors|scorers) = "(.+)"')
_BUILT_IN_PREFIXES = ("spacy.", "spacy-legacy.", "nlpbench.", *_TRANSFORMER_PACKAGES)
# thinc imports these whenever they are importable.
_EAGER_FRAMEWORKS = {"torch", "cupy"}


def find_factory_names(config: str) -> set[str]:
    return set(_FACTORY.findall(config))


def _find_plugins(names: set[str]) -> list[EntryPoint]:
    """Return the entry points that provide `names`. A module may register unlisted names too."""
    installed_entry_points = entry_points()
    groups = [group for group in installed_entry_points.groups if group.startswith("spacy_")]
    plugins = [
        entry
        for group in groups
        for entry in installed_entry_points.select(group=group)
        if entry.name in names
    ]
    if names <= {entry.name for entry in plugins}:
        return plugins
    return [*plugins, *installed_entry_points.select(group=FACTORY_GROUP)]


def _find_requirements(distributions: Iterable[str]) -> set[str]:
    """Return `distributions` and their transitive requirements, without extras."""
    pending = list(distributions)
    visited = set()
    while pending:
        if (name := pending.pop().lower()) not in visited:
            visited.add(name)
            with suppress(PackageNotFoundError):
                pending += [
                    re.split(r"[^\w.-]", line)[0] for line in requires(name) or () if "extra ==" not in line
                ]
    return visited


def _mentions_torch(module: str) -> bool:
    spec = find_spec(module.partition(".")[0])
    if not spec:
        return False
    paths = [
        path for directory in spec.submodule_search_locations or () for path in Path(directory).rglob("*.py")
    ]
    if spec.has_location and spec.origin:
        paths.append(Path(spec.origin))
    return any(re.search(rb"[Tt]orch|transformers", path.read_bytes()) for path in paths)


def find_optional_packages(config: str, model_package: str | None) -> list[str]:
    """Return the frameworks that must be importable for the pipeline with the text `config`."""
    packages = {name for prefix, names in _TRANSFORMER_PACKAGES.items() if prefix in config for name in names}
    custom_names = find_factory_names(config) - ENCODER_FACTORIES - OTHER_TASK_FACTORIES - _ENTITY_FACTORIES
    custom_names |= {name for name in _FUNCTION.findall(config) if not name.startswith(_BUILT_IN_PREFIXES)}
    if custom_names:
        packages |= FRAMEWORKS - _EAGER_FRAMEWORKS
        plugins = _find_plugins(custom_names)
        model_packages = [model_package] if model_package else []
        requirements = _find_requirements(
            [*model_packages, *(entry.dist.name for entry in plugins if entry.dist)]
        )
        modules = {*model_packages, *(entry.module for entry in plugins)}
        if "torch" in requirements or any(map(_mentions_torch, modules)):
            packages.add("torch")
    return sorted(packages)

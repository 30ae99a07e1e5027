"""Lists the registered adapters and their options, which it reads from signatures and docstrings."""

import inspect
import json
import re
from dataclasses import dataclass, field
from pkgutil import resolve_name

from nlpbench.runner.system import format_missing_packages
from nlpbench.worker.imports import is_importable
from nlpbench_adapters.protocol import Traits
from nlpbench_adapters.registry import BUILT_IN_ADAPTERS, get_adapter_references
from nlpbench_adapters.training.loop import Schedule


@dataclass(frozen=True)
class OptionListing:
    name: str
    default: str
    meaning: str


@dataclass(frozen=True, kw_only=True)
class AdapterListing:
    name: str
    task: str | None = None
    summary: str = ""
    options: list[OptionListing] = field(default_factory=list)
    problem: str | None = None


def list_adapters() -> list[AdapterListing]:
    return [
        _describe_adapter(name, reference) for name, reference in sorted(get_adapter_references().items())
    ]


def _describe_adapter(name: str, reference: str) -> AdapterListing:
    try:
        adapter = resolve_name(reference)
    except Exception as error:  # one broken plug-in must not hide the other adapters
        return AdapterListing(name=name, problem=f"{reference} cannot be imported: {error}")
    summary = (inspect.getdoc(adapter) or "").partition("\n")[0]
    shared_option_classes = [Schedule] if name in BUILT_IN_ADAPTERS else []
    docstrings = "\n".join(
        inspect.getdoc(owner) or "" for owner in [*shared_option_classes, *reversed(inspect.getmro(adapter))]
    )
    descriptions = dict(re.findall(r"^(\w+): (.*(?:\n +.*)*)", docstrings, re.MULTILINE))
    options = [
        OptionListing(key, _format_default(parameter), " ".join(descriptions.get(key, "").split()))
        for key, parameter in inspect.signature(adapter).parameters.items()
    ]
    traits = Traits(packages=getattr(adapter, "packages", ()), extra=getattr(adapter, "extra", None))
    missing_packages = [package for package in traits.packages if not is_importable(package)]
    problem = format_missing_packages(traits, missing_packages) if missing_packages else None
    return AdapterListing(
        name=name, task=getattr(adapter, "task", None), summary=summary, options=options, problem=problem
    )


def _format_default(parameter: inspect.Parameter) -> str:
    if repr(parameter.default) == "<factory>":  # a dataclass field whose default is an empty dict
        return ""
    if parameter.default is parameter.empty:
        return "(required)"
    return "" if parameter.default is None else json.dumps(parameter.default, default=str)

"""Renders the Jinja templates of pages and plots, escaping every value."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from nlpbench.reports import formatting

if TYPE_CHECKING:
    from jinja2 import Environment

_INVALID_XML_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


@cache
def _create_environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined  # deferred for start-up time

    environment = Environment(
        loader=PackageLoader("nlpbench.reports.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "format_significant": formatting.format_significant,
        "get_type_name": lambda block: type(block).__name__,
    }
    return environment


def render_template(template_name: str, **values: Any) -> str:
    return _INVALID_XML_CHARACTER.sub(" ", _create_environment().get_template(template_name).render(values))

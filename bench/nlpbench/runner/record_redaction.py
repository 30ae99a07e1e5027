"""Applies a system's `publish_options` to the facts, options and reasons in its records."""

from typing import Any

from nlpbench.host.errors import CellFailedError
from nlpbench.records.redaction import MASK, mask_values, redact_masked_strings, redact_paths, redact_value
from nlpbench.records.schema import Record, SystemInfo
from nlpbench.runner.cell import CellSpec
from nlpbench.runner.system import System
from nlpbench.suite.loader import Suite

_PUBLIC_FACTS = ("embeddings",)  # documented as a column of the leaderboard


def redact_facts(system: System, facts: dict[str, Any]) -> dict[str, Any]:
    if not system.is_built_in:
        # A key that is not an identifier may be corpus text.
        facts = {
            key: value for key, value in facts.items() if key.isidentifier() or key in system.public_names
        }
        facts = mask_values(facts, [*_PUBLIC_FACTS, *system.public_names])
    return dict(redact_value(facts, system.suite.directory))


def _mask_unpublished_options(system: SystemInfo, suite: Suite) -> SystemInfo | None:
    """Mask the names that were removed from `publish_options`. Return None if there are none."""
    config = suite.config.systems.get(system.name)
    published_names = config.publish_options if config else []
    removed_names = {name.partition(".")[0] for name in system.publish_options if name not in published_names}
    if not removed_names:
        return None
    update = {
        field: {
            name: MASK if name in removed_names else value for name, value in getattr(system, field).items()
        }
        for field in ("options", "facts")
    }
    return system.model_copy(update=update)


def unpublish_options(record: Record, suite: Suite) -> Record:
    """Mask the options and facts that `record` shows only because `publish_options` used to name them."""
    update: dict[str, Any] = {}
    if system := _mask_unpublished_options(record.system, suite):
        update["system"] = system
    if record.tagger and (system := _mask_unpublished_options(record.tagger.system, suite)):
        update["tagger"] = record.tagger.model_copy(update={"system": system})
    # Without its key, the record is not reused if the names are listed again.
    return record.model_copy(update=update | {"conditions_key": None}) if update else record


def redact_skip_reason(system: System, reason: str) -> str:
    """Return `reason` without absolute paths and without the masked option values of `system`."""
    reason = redact_masked_strings(reason, system.config.options, system.public_names)
    return redact_paths(reason, system.suite.directory)


def redact_failure_reason(spec: CellSpec, failure: CellFailedError) -> str:
    """Return the phase and the type of `failure`, without any message that nlpbench did not write."""
    return redact_paths(failure.reason, spec.system.suite.directory)

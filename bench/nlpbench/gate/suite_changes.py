"""Finds the edits to a suite that weaken the gate: removed cells, and loosened tolerances or budgets."""

from collections.abc import Iterator

from nlpbench.gate.baseline.sources import Base, BaseRevision
from nlpbench.gate.verdicts import CellResult, Finding
from nlpbench.host.gpu import get_device_name
from nlpbench.runner.plan import Plan
from nlpbench.suite.loader import Suite


def find_removed_cells(base: Base, head_plan: Plan) -> Iterator[CellResult]:
    """Yield a regression for each selected cell that `base` has and `head_plan` lacks."""
    if isinstance(base, BaseRevision):
        base_pairs = base.plan.pairs
    else:
        base_pairs = list(dict.fromkeys((record.system.name, record.corpus.name) for record in base.records))
    for pair in base_pairs:
        if pair not in head_plan.pairs and head_plan.is_selected(*pair):
            finding = Finding("system", "regression", reason="The change removed this cell from the suite.")
            yield CellResult(*pair, get_device_name(head_plan.devices[0]), findings=[finding])


def describe_loosened_limits(base: Suite, head: Suite) -> Iterator[str]:
    """Yield a note for each tolerance, `shared` entry or budget that is more permissive in `head`."""
    for key, base_value in base.config.check:
        if key.endswith("_tolerance") and (head_value := getattr(head.config.check, key)) > base_value:
            yield f"The change loosens {key} from {base_value:g} to {head_value:g}."
    if added := [entry for entry in head.config.check.shared if entry not in base.config.check.shared]:
        yield f"The change adds {', '.join(added)} to shared."
    for system_name, base_system in base.config.systems.items():
        if system_name not in head.config.systems:
            continue
        for corpus_name in base_system.corpora:
            head_budgets = head.config.systems[system_name].get_budgets(corpus_name)
            for key, base_limit in base_system.get_budgets(corpus_name).items():
                budget = f"the budget {key} of {system_name} on {corpus_name}"
                if key not in head_budgets:
                    yield f"The change removes {budget}."
                elif _is_looser(key, base_limit, head_budgets[key]):
                    yield f"The change loosens {budget} from {base_limit:g} to {head_budgets[key]:g}."


def _is_looser(budget_key: str, base_limit: float, head_limit: float) -> bool:
    return head_limit < base_limit if budget_key.startswith("min") else head_limit > base_limit

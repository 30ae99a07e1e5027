"""Adapter sources and assertions that the gate's tests share."""

import tomllib

import pytest

PREDICT_SOURCE = """
def predict(self, batch):
    return [[(0, 1, "PER"), (len(tokens) - 1, len(tokens), "LOC")][: len(self.labels)] for tokens in batch]
"""
TRAIN_TEMPLATE = """
def train(self, train, dev, context): (context.model_dir / "labels").write_text({source})
def load(self, context): self.labels = (context.model_dir / "labels").read_text().split()
"""


def write_label_adapter(project, source):
    """Write an adapter that scores 100 if the expression `source` gives two words, and 66.7 for one."""
    project.write_adapter(f"def load(self, context): self.labels = ({source}).split()\n{PREDICT_SOURCE}")


def build_read_expression(path):
    return f"Path({str(path)!r}).read_text()"


def build_glob_expression(pattern):
    return f"'PER ' + ' '.join(path.read_text() for path in Path().glob({pattern!r}))"


def get_suggested_entries(result):
    """Assert that `result` is not comparable, and parse the line that it tells the user to add."""
    assert (result.verdict, result.exit_status) == ("not comparable", 3)
    reason = result.cells[0].findings[0].reason
    return tomllib.loads(reason[reason.rindex("shared = ") :])["shared"]


def assert_regression(result):
    finding = result.cells[0].findings[0]
    assert (result.verdict, finding.base, finding.head) == ("regression", 100, pytest.approx(200 / 3))

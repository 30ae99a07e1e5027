"""The name of each task's documents. Reports import this module, which needs no corpus reader or adapter."""

from typing import NamedTuple

from nlpbench_corpora.documents import TaskName


class DocumentUnit(NamedTuple):
    name: str
    task_title: str


DOCUMENT_UNITS: dict[tuple[TaskName, bool], DocumentUnit] = {
    ("ner", False): DocumentUnit("sentence", "Named entities"),
    ("ner", True): DocumentUnit("text", "Named entities in raw text"),
    ("summarization", False): DocumentUnit("article", "Summarization"),
}
"""By task and by whether the corpus has entities in raw text."""

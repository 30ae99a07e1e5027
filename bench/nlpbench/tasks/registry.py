"""Looks up tasks by name."""

from nlpbench.tasks.base import Task
from nlpbench.tasks.ner import Ner
from nlpbench.tasks.summarization import Summarization
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.documents import TaskName

TASKS: dict[TaskName, type[Task]] = {Ner.name: Ner, Summarization.name: Summarization}
TAGGER_TASK = Ner.name
"""The task of the system that the suite key `tagger` names."""


def create_task(corpus: Corpus) -> Task:
    return TASKS[corpus.task](corpus)

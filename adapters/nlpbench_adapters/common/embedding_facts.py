"""Builds the `embeddings` fact, which describes a system's pretrained embeddings on the leaderboard."""

from collections.abc import Sequence
from pathlib import Path


def build_embedding_facts(*, trains: bool = True, **names_by_usage: Sequence[str | None]) -> dict[str, str]:
    """Each keyword is a usage, such as `static`, `frozen` or `tuned`, with the embeddings' names or paths.

    The result is empty if `trains` is false, because the embeddings of a ready-made model are unknown.
    """
    descriptions = [
        f"{' + '.join(Path(name).name for name in names if name)} ({usage})"
        for usage, names in names_by_usage.items()
        if any(names)
    ]
    return {"embeddings": " + ".join(descriptions) or "none pretrained"} if trains else {}

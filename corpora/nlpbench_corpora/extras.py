"""Formats the installation instructions for a missing optional dependency."""


def format_install_advice(*extras: str) -> str:
    return (
        "In a clone of nlpbench, run `uv sync --all-extras`, which adds every framework, "
        f"or `pip install '.[{','.join(sorted(set(extras)))}]'`."
    )

"""Assigns files to splits by their names."""

import re
from fnmatch import fnmatch
from pathlib import Path

from nlpbench_corpora.archives import is_archive_name
from nlpbench_corpora.catalogue import CatalogueEntry
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.formats.text_files import get_uncompressed_name

SplitFiles = dict[str, tuple[Path, ...]]

_SPLIT_WORDS = {
    "train": ("train", "training"),
    "dev": ("dev", "valid", "validation", "val", "dtest", "testa"),
    "test": ("test", "etest", "testb"),
    "oodtest": ("oodtest",),
}
# Inputs and references of DUC and Gigaword, in the layout of Rush et al.
_ALIGNED_FILES = {
    "train": ("train.article*", "train.title*"),
    "dev": ("valid.article*", "valid.title*"),
    "test": ("input.txt", "task1_ref*"),
}


def match_catalogue_names(entry: CatalogueEntry, paths: list[Path]) -> SplitFiles:
    """Select the `paths` that have the file names listed in `entry`."""
    files: SplitFiles = {}
    for split, names in entry.files.items():
        for name in names:
            if matches := [path for path in paths if get_uncompressed_name(path) == name]:
                # A file and its compressed copy in the same directory count as one file.
                paths_by_directory = {path.parent: path for path in reversed(matches)}
                files[split] = (_get_single_match(split, sorted(paths_by_directory.values())),)
                break
        if split in files and (pattern := entry.reference_patterns.get(split)):
            (input_path,) = files[split]
            siblings = (path for path in reversed(paths) if path.parent == input_path.parent)
            references = {
                get_uncompressed_name(path): path
                for path in siblings
                if fnmatch(get_uncompressed_name(path), pattern)
            }
            if not references:
                raise InputError(f"{input_path} has no reference files in its directory. Add {pattern}.")
            files[split] = (input_path, *sorted(references.values()))
    return files


def match_split_words(paths: list[Path]) -> SplitFiles:
    """Select the `paths` whose names contain the name of a split, or follow the layout of Rush et al."""
    paths = [path for path in paths if not is_archive_name(path)]
    files: SplitFiles = {}
    for split, patterns in _ALIGNED_FILES.items():
        inputs, references = (
            [path for path in paths if fnmatch(get_uncompressed_name(path), pattern)] for pattern in patterns
        )
        if inputs and references:
            files[split] = (_get_single_match(split, inputs), *references)
    for split, words in _SPLIT_WORDS.items():
        matches = [
            path for path in paths if set(words) & set(re.findall("[a-z]+", get_uncompressed_name(path)))
        ]
        if matches and split not in files:
            files[split] = (_get_single_match(split, matches),)
    return files


def _get_single_match(split: str, matches: list[Path]) -> Path:
    if len(matches) > 1:
        raise InputError(
            f"Both {matches[0]} and {matches[1]} could be the {split} split. Remove one, or name the files "
            "in a [corpora] table of your suite."
        )
    return matches[0]

"""Public locations from which a corpus can be downloaded without an agreement."""

from collections.abc import Mapping
from dataclasses import dataclass

LINDAT_API_URL = "https://lindat.mff.cuni.cz/repository/server/api"
GITHUB_RAW_URL = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class LindatItem:
    """An item in the LINDAT repository, which lists its files and their checksums."""

    handle: str

    def __str__(self) -> str:
        return f"LINDAT item {self.handle}"


@dataclass(frozen=True)
class PinnedFiles:
    """Files at a fixed commit of a GitHub repository."""

    repository: str
    commit: str
    blob_hashes: Mapping[str, str]
    """The git blob hash of each file, by its path in the repository."""

    def __str__(self) -> str:
        return f"GitHub repository {self.repository} at {self.commit[:12]}"


Source = LindatItem | PinnedFiles

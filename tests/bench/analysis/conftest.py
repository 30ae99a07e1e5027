from tests.bench.reports.conftest import open_page

__all__ = ["open_page"]

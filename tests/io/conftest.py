import pytest

from enumsr.cli.selection import Roles, select
from enumsr.io.tables.reading import read_table
from enumsr.regression.options import Options


@pytest.fixture
def read(tmp_path):
    def read(content, sheet=None, **roles):
        path, notices = tmp_path / "table", []
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        table = read_table(str(path), notices.append, sheet)
        rows, names, *_ = select(table, Roles(**roles), Options(), notices.append)
        rows = rows.take(rows.labels.argsort())
        values = [*rows.columns.tolist(), rows.target.tolist()]
        return [*names.columns, names.target], values, " ".join(notices)

    return read

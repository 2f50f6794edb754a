"""The other columns of a source table, which may have changed since the project read it."""

import pytest

from birchlog import BirchlogError
from birchlog.sources.project_creation import create_project
from birchlog.sources.source_columns import read_source_columns


def write_table(path, header, lines):
    path.write_text("\n".join([header, *lines]), "utf-8-sig")


def test_rows_are_found_by_id_and_a_changed_text_gets_no_values(tmp_path):
    source, header = tmp_path / "items.csv", "id,text,f0,f1,site"
    lines = [f"r{row},text {row},{row}.5,{row % 3}.25,site {row}" for row in range(12)]
    write_table(source, header, lines)
    with create_project(source, tmp_path / "p") as project:
        write_table(source, header, [*lines[:1:-1], "r1,other,0,0,x", "new,text,0,0,y"])
        expected = [None, None, *(f"site {row}" for row in range(2, 12))]
        assert read_source_columns(project)["site"].to_list() == expected
        source.unlink()
        with pytest.raises(BirchlogError, match="is gone"):
            read_source_columns(project)

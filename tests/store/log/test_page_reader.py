"""`PageReader` compared with LMDB."""

import os
from contextlib import closing

import lmdb

from birchlog.store.log.page_reader import PageReader


def test_the_page_reader_reads_the_same_values_as_lmdb(tmp_path):
    values = [os.urandom(9000 if key % 97 == 0 else 900 + key % 7) for key in range(2000)]
    with lmdb.open(str(tmp_path), lib_version=0) as environment:
        with environment.begin(write=True) as transaction:
            for key, value in enumerate(values):
                transaction.put(key.to_bytes(8), value, append=True)
        assert environment.stat()["depth"] == 3 or environment.stat()["psize"] > 4096
    with closing(PageReader(tmp_path / "data.mdb")) as reader:
        assert [
            reader.read_value(reader.read_leaf(key)[key]) for key in range(reader.count_values())
        ] == values

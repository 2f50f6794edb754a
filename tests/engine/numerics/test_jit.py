"""The on-disk cache of compiled kernels."""

import os
import subprocess
import sys

KERNEL_SCRIPT = """
from birchlog.engine.distances import compute_squared_norms
import numpy
print(compute_squared_norms(numpy.array([[3, 4]], "int16"))[0])
"""


def test_a_corrupt_or_unwritable_numba_cache_causes_recompilation(tmp_path):
    def run_kernel(**variables):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | variables
        return subprocess.check_output(
            [sys.executable, "-c", KERNEL_SCRIPT], env=environment, text=True
        )

    assert run_kernel() == "25\n"
    (code_file,) = tmp_path.rglob("*squared_norms*.nbc")
    code_file.write_bytes(
        code_file.read_bytes()[:500] + bytes(2000) + code_file.read_bytes()[2500:]
    )
    (index_file,) = tmp_path.rglob("*.compute_dot-*.nbi")
    os.truncate(index_file, 50)
    assert run_kernel() == "25\n"
    single_locator = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    assert run_kernel(NUMBA_CACHE_DIR="/dev/null/nowhere", **single_locator) == "25\n"

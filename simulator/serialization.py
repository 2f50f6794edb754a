"""Send a run to a Dask worker together with the user's own code.

By name alone, a worker would fail to import that code, or run the version that it imported first.
"""

import inspect
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack

from .results import Run
from .run import Case

PACKAGE_NAME = __name__.partition(".")[0]


def serialize_case(case: Case) -> bytes:
    """Pickle `case`, with the user's own modules by value."""
    import cloudpickle  # type: ignore[import-untyped]  # It comes with Dask.

    modules = filter(None, map(inspect.getmodule, case.plugins))
    with ExitStack() as stack:
        for package in {module.__name__.partition(".")[0] for module in modules} - {PACKAGE_NAME}:
            cloudpickle.register_pickle_by_value(sys.modules[package])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[package])
        return bytes(cloudpickle.dumps(case))


def run_serialized_case(work: Callable[[Case], Run], case: bytes) -> Run:
    """Call `work` on the `case` that `serialize_case` returned."""
    return work(pickle.loads(case))

"""Every command, hook and plugin, on a usual input and on one ten times that size.

Each module of `_calls` makes its inputs for a scale, and times its calls: the median of five runs, or fewer
once they have taken 10 s. Arguments choose among those modules.
"""

import importlib
import pkgutil
import sys

from benchmarks import _calls
from tests.support.pool import SitePool

for name in sys.argv[1:] or [module.name for module in pkgutil.iter_modules(_calls.__path__)]:
    module = importlib.import_module(f"benchmarks._calls.{name}")
    pool, seconds = SitePool(), {}
    pool.start()
    for scale in (1, 10):
        (directory := pool.directory / f"{name}{scale}").mkdir()
        directory.chmod(0o777)
        for what, taken in module.calls(pool, directory, scale):
            seconds.setdefault(what, []).append(taken)
    print(f"-- {module.__doc__.splitlines()[0]}")
    for what, figures in seconds.items():
        print(f"{what:<58}", *(f"{each:8.2f} s" for each in figures), flush=True)
    pool.stop()

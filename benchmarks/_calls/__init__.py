"""What `commands` times. Each module's `calls` yields pairs of a name and its seconds."""

import statistics
import time

from tests.support.commands import run


def timed(*command, before=lambda: None, runs=5, **options):
    seconds = []
    while len(seconds) < runs and sum(seconds) < 10:
        before()
        began = time.perf_counter()
        run(*command, **options)
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def vacuum(words, *arguments, note="", **options):
    return f"vacuum {words}{note and ', '}{note}", timed("vacuum", *words.split(), *arguments, **options)


def write_tree(top, files, size=5000):
    names = [f"{number % 100}/{number}" for number in range(files)]
    for name in names:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(name.encode().ljust(size))
    return names

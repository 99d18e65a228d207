"""What a software tree costs a compile job whose compiler and headers are all in the tree.

The job is 60 compilations of a file that includes 30 system headers, as an ordinary user. The node's cache is
warm, and the mount is new. Each compilation from the tree is paired with one from a local copy, so that the
machine's load falls on both. The slowdown is the median difference within a pair, 60 times, plus what is paid
once: parrot_exec's start-up and the first reading of each file, as the best of five runs.
"""

import itertools
import os
import shutil
import statistics
import time
from pathlib import Path

from benchmarks import figure
from tests.support.commands import run, vacuum
from tests.transfer import servers

COMPILATIONS = 60
HEADERS = """arpa/inet assert complex ctype dirent dlfcn errno fcntl glob inttypes locale math netdb poll
    pthread pwd regex signal stdio stdlib string sys/mman sys/socket sys/stat sys/wait termios time unistd
    wchar wctype""".split()
WORK = servers.open_directory(Path("/srv/benchmark"))

functions = (
    f"double f{number}(double *x, int n) {{ double s = 0; while (n--) s += sin(x[n] * {number}); return s; }}"
    for number in range(20)
)
(WORK / "source.c").write_text("\n".join([*(f"#include <{name}.h>" for name in HEADERS), *functions]))


def compile_from(tree):
    directories = ("gcc", "include", f"include/{os.uname().machine}-linux-gnu")
    includes = " ".join(f"-I{tree}/{name}" for name in directories)
    return f"{tree}/cc1 -quiet -O2 -nostdinc {includes} {WORK}/source.c -o {WORK}/source.s"


def job(script, *wrapper):
    """Its seconds, and the times that it prints."""
    began, environment = time.perf_counter(), os.environ | {"PARROT_CACHE": str(WORK / "cache")}
    output = run(*wrapper, "bash", "-ec", script, user="user", env=environment).stdout
    return time.perf_counter() - began, [float(word) for word in output.split()]


with servers.nginx(WORK / "nginx") as nginx:
    local = nginx.root / "tree"
    shutil.copytree("/usr/include", local / "include", ignore_dangling_symlinks=True)
    shutil.copytree(run("gcc", "-print-file-name=include").stdout.strip(), local / "gcc")
    shutil.copy(run("gcc", "-print-prog-name=cc1").stdout.strip(), local)
    print(vacuum("publish", local).stdout.partition(". ")[2], end="")
    fuse = ("parrot_exec", "-M", f"/cdf=parrot://grow/{nginx.address}/tree")
    figure("one compilation through FUSE, with an empty cache", job(compile_from("/cdf"), *fuse)[0], "s")
    job("true", *fuse, "--prefetch")

    now = "echo $EPOCHREALTIME"
    pair = f"{compile_from(local)}; {now}; {compile_from('/cdf')}; {now}"
    pairs = f"for _ in $(seq {COMPILATIONS}); do {pair}; done"
    for name, wrapper in (("through FUSE", fuse), ("copied beforehand", (*fuse, "--prefetch"))):
        firsts = [(job(compile_from(local))[0], job(compile_from("/cdf"), *wrapper)[0]) for _ in range(5)]
        plain, wrapped = map(min, zip(*firsts, strict=True))
        times = [end - start for start, end in itertools.pairwise(job(f"{now}; {pairs}", *wrapper)[1])]
        each = statistics.median(tree / own - 1 for own, tree in itertools.batched(times, 2, strict=True))
        whole = COMPILATIONS * plain
        figure(f"a warm tree, {name}: paid once", wrapped - plain, "s")
        figure("  slowdown of each further compilation", 100 * each, "%")
        figure(
            f"  slowdown of the whole job of {whole:.0f} s",
            100 * (each + (wrapped - plain) / whole),
            "%",
            at_most=5,
        )

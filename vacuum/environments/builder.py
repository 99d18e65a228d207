"""Decide how this node provides an environment, and provide it."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from vacuum import files
from vacuum.environments import cache, container
from vacuum.environments.native import Survey, parse_os, survey
from vacuum.environments.request import Environment, Package, Request, Unsatisfiable, needed_by, package_name
from vacuum.errors import VacuumError
lazy from vacuum.environments import conda

# Packages' activation scripts set such things as JAVA_HOME. Many are written for bash.
_ACTIVATE = """export CONDA_PREFIX="$0" PATH="$0/bin:$PATH"
activate() { for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    [ ! -f "$script" ] || . "$script" >&2 </dev/null; done; }
activate; exec "$@"
"""


class Plan(msgspec.Struct, frozen=True):
    node_os: str
    image: str | None
    """None if the node's own system is used."""
    root: str | None
    """Where that image is unpacked. None if it has not been fetched, so that its software is not known."""
    native: dict[str, str]
    """The packages that are there already, and their versions."""
    unfit: dict[str, str]
    """The packages that are there, and that are installed all the same."""
    install: tuple[Package, ...]
    prefix: str | None
    is_cached: bool


def user_cache() -> Path:
    return files.user_cache() / "environments"


def check(request: Request) -> None:
    if request.os:
        parse_os(request.os)
    if request.image:
        container.check_image(request.image)
    if others := [spec for spec in request.packages if "::" in spec or "/" in spec]:
        raise Unsatisfiable(f"packages all come from one channel, so {others[0]} cannot name its own")


def resolve(request: Request, cache_directory: Path, *, refresh: bool = False) -> Environment:
    """Choose every version, for nodes to share. The choice is kept until it is refreshed."""
    check(request)
    return Environment(request, _solved(request.packages, (), request.channel, cache_directory, refresh))


def plan(
    environment: Environment,
    cache_directory: Path,
    search_path: str,
    *,
    fetch: bool = True,
    refresh: bool = False,
) -> Plan:
    """Without `fetch`, nothing but the channel's index is downloaded."""
    request = environment.request
    check(request)
    names = {package_name(spec) for spec in request.packages}
    found = node = survey(names, search_path)
    image = _image_for(request, node)
    root = container.unpacked(image, cache_directory, fetch=fetch, refresh=refresh) if image else None
    if root:
        found = survey(names, search_path, container.enter(root, []))
        if request.os and not found.fits(request.os):
            raise Unsatisfiable(f"the image {image} has {found.os}, not {request.os}")
    versions = {} if image and not root else found.versions

    if environment.lock is None:
        present = _fitting(request.packages, versions)
        missing = tuple(spec for spec in request.packages if package_name(spec) not in present)
        others = tuple(spec for spec in request.packages if spec not in missing)
        install = _solved(missing, others, request.channel, cache_directory, refresh)
    else:
        present = {
            package.name for package in environment.lock if versions.get(package.name) == package.version
        }
        install = needed_by(names - present, environment.lock)
    installed = {package.name for package in install}
    prefix = cache.entry_for(cache_directory, [package.sha256 for package in install]) if install else None
    return Plan(
        node_os=node.os,
        image=image,
        root=str(root) if root else None,
        native={name: version for name, version in versions.items() if name not in installed},
        unfit={name: version for name, version in versions.items() if name in installed},
        install=install,
        prefix=str(prefix) if prefix else None,
        is_cached=not prefix or cache.is_built(prefix),
    )


def provide(chosen: Plan, shared: Iterable[Path] = ()) -> list[str]:
    """Install what is missing, and return the words that run a command in the environment.

    `shared` are directories that the command needs to see, should it run in a container.
    """
    words, prefixes = [], [Path(chosen.prefix)] if chosen.prefix else []
    if chosen.root:
        words += container.enter(Path(chosen.root), [*prefixes, *shared])
    for prefix in prefixes:
        cache.obtain(prefix, lambda target: _install(chosen.install, target))
        has_bash = Path(chosen.root or "/", "usr/bin/bash").exists()
        words += ["/usr/bin/bash" if has_bash else "/bin/sh", "-c", _ACTIVATE, str(prefix)]
    return words


def _image_for(request: Request, node: Survey) -> str | None:
    if not request.os:
        return request.image
    if node.fits(request.os):
        return None
    if image := request.image or container.official_image(request.os):
        return image
    raise VacuumError(f"this node has {node.os}, not {request.os}, and no image is named")


# The functions below import `conda` late, so that a cached environment starts quickly.


def _fitting(specs: tuple[str, ...], versions: dict[str, str]) -> set[str]:
    return {
        name
        for name, version in versions.items()
        if all(conda.fits(spec, name, version) for spec in specs if package_name(spec) == name)
    }


def _solved(
    specs: tuple[str, ...], constraints: tuple[str, ...], channel: str, cache_directory: Path, refresh: bool
) -> tuple[Package, ...]:
    if not specs:
        return ()
    entry = cache.entry_for(cache_directory, ["solution", sorted(specs), sorted(constraints), channel])

    def solve(target: Path) -> None:
        packages = conda.solve(specs, constraints, channel, cache_directory / "repodata")
        target.mkdir(exist_ok=True)
        files.write_atomically(target / "packages.json", msgspec.json.encode(packages), durable=True)

    if refresh and cache.is_built(entry):
        solve(entry)
    solution = cache.obtain(entry, solve) / "packages.json"
    return msgspec.json.decode(solution.read_bytes(), type=tuple[Package, ...])


def _install(packages: tuple[Package, ...], prefix: Path) -> None:
    conda.install(packages, prefix)

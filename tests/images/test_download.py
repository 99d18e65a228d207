"""Images from a web server, through the cache."""

import hashlib
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.web import WebServer
from vacuum.errors import VacuumError
from vacuum.machine.blame import blame

SIZE = 300_000
FIRST, SECOND, THIRD = (random.Random(seed).randbytes(SIZE) for seed in range(3))


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def image_page(content, most=None, delay=0, honours_if_range=True):
    """Serves ranges and conditional requests, and cuts each connection after `most` bytes."""
    tag = f'"{sha256(content)[:8]}"'

    def serve(request):
        time.sleep(delay)
        asked, start = request.headers, 0
        if asked["If-None-Match"] == tag:
            request.send_response(304)
        elif asked["Range"] and (asked["If-Range"] == tag or not honours_if_range):
            start = int(asked["Range"][6:-1])
            request.send_response(206)
            request.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        else:
            request.send_response(200)
        request.send_header("ETag", tag)
        request.send_header("Content-Length", len(content) - start)
        request.end_headers()
        if asked["If-None-Match"] != tag:
            request.server.sent += len(body := content[start:][:most])  # Before the client can finish.
            request.wfile.write(body)

    return serve


@pytest.fixture
def server():
    with WebServer() as server:
        server.sent, server.image = 0, f"{server.url}/image"
        server.pages["/image"] = image_page(FIRST)
        yield server


def content(image):
    found = Path(image.path).read_bytes()
    assert sha256(found) == image.sha256
    return found


def outcome(get, *arguments, **keys):
    with pytest.raises(VacuumError) as caught:
        get(*arguments, **keys)
    return str(blame(caught.value))


def release(image):
    """What the end of its machine's supervisor does."""
    for link in list(Path("/proc/self/fd").iterdir()):
        if link.exists() and str(link.readlink()) == image.path:
            os.close(int(link.name))


def test_machines_that_start_at_once_share_one_download(get, server):
    server.pages["/image"] = image_page(FIRST, delay=0.5)
    with ThreadPoolExecutor(12) as machines:
        images = set(machines.map(get, [server.image] * 12))
    assert ([content(image) for image in images], server.sent) == ([FIRST], SIZE)


def test_only_a_changed_image_is_sent_again_and_the_old_one_stays_for_its_machine(get, server):
    old = get(server.image)
    assert (get(server.image), server.sent) == (old, SIZE)
    server.pages["/image"] = image_page(SECOND)
    assert (content(get(server.image)), content(old)) == (SECOND, FIRST)


def test_a_cut_download_resumes(get, server):
    server.pages["/image"] = image_page(FIRST, most=70_000)
    assert (content(get(server.image)), server.sent) == (FIRST, SIZE)


@pytest.mark.parametrize(
    ("then", "honours_if_range"), [(FIRST, True), (SECOND, True), (SECOND, False)], ids=range(3)
)
def test_a_later_machine_resumes_but_never_mixes_versions(get, server, then, honours_if_range):
    server.pages["/image"] = image_page(FIRST, most=1000)
    assert outcome(get, server.image) == (
        f"600 Experiment fault: {server.image} is truncated: 20,000 of 300,000 bytes arrived"
    )
    server.pages["/image"] = image_page(then, honours_if_range=honours_if_range)
    assert content(get(server.image)) == then
    assert (server.sent == SIZE) == (then == FIRST)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ((404, {}, b""), "HTTP status 404"),
        ((200, {}, b"<!DOCTYPE html>Sign in"), "is a web page"),
        ((200, {}, b""), "is empty"),
        ((200, {"Content-Length": 99}, b"short"), "is truncated"),
        (lambda _: None, "cannot fetch"),
    ],
)
def test_a_failing_server_is_the_experiments_fault_unless_there_is_a_copy(get, server, page, cause):
    server.pages["/image"] = page
    message = outcome(get, server.image)
    assert (message[:20], cause in message) == ("600 Experiment fault", True)
    server.pages["/image"] = image_page(FIRST)
    get(server.image)
    server.pages["/image"] = page
    assert content(get(server.image)) == FIRST


def test_a_pinned_image_is_checked_and_then_needs_no_request(get, server):
    message = outcome(get, server.image, root_image_sha256=sha256(SECOND))
    assert message.startswith(f"600 Experiment fault: the image {server.image} has the wrong SHA-256")
    assert content(get(server.image, root_image_sha256=sha256(FIRST).upper())) == FIRST
    assert len(server.requests) == 1


def test_a_damaged_copy_is_fetched_again(get, server):
    os.truncate(get(server.image).path, 10)
    assert content(get(server.image)) == FIRST


def test_eviction_takes_the_oldest_that_is_not_in_use(get, server):
    def fetch(name, body):
        server.pages[f"/{name}"] = image_page(body)
        return get(f"{server.url}/{name}", cache_gb=3.5 * SIZE / 1e9)

    in_use, older, newer = map(fetch, "abc", (FIRST, SECOND, THIRD), strict=True)
    for age, image in enumerate((newer, older, in_use), start=1):
        os.utime(image.path, (0, time.time() - age))
    release(older)
    release(newer)
    fetch("d", FIRST[::-1])
    assert [Path(image.path).exists() for image in (in_use, older, newer)] == [True, False, True]


def test_an_image_larger_than_the_cache_is_refused_at_once(get, server):
    assert "larger than the cache, 100,000 bytes" in outcome(get, server.image, cache_gb=1e-4)


def test_a_full_disk_is_the_nodes_fault_and_leaves_no_part(get, server, tmp_path):
    (cache := tmp_path / "cache").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=128k", "small", cache)
    try:
        message = outcome(get, server.image, cache_gb=1)
        assert not list(cache.rglob("*.part"))
    finally:
        run("umount", "--lazy", cache)
    assert (message[:15], message[-23:]) == ("500 Node fault:", "No space left on device")

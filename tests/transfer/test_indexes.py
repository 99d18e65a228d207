"""Which file a tree's links and nested indexes lead to."""

import os
import ssl

import pytest

from tests.support.commands import run, vacuum
from tests.transfer.faulty import FaultyServer
from tests.transfer.plugins import contents, fill
from tests.transfer.servers import certificate

pytestmark = pytest.mark.transfer


@pytest.mark.parametrize("publisher", [("make_growfs",), ("vacuum", "publish")])
def test_dots_after_a_link_start_from_where_it_leads(parrot, web, sandbox, publisher):
    fill(web.root, {"data": "wrong", "pkg/v1/data": "right", "pkg/v1/lib/a": ""})
    (web.root / "lib").symlink_to("pkg/v1/lib")
    (web.root / "x").symlink_to("lib/../data")
    run(*publisher, web.root)
    assert not parrot([(f"{web.grow}/", sandbox / "tree"), (f"{web.grow}/x", sandbox / "x")]).errors
    assert [(sandbox / name).read_text() for name in ("tree/x", "x")] == ["right"] * 2


def test_a_link_in_a_directory_outside_the_tree_keeps_its_meaning(parrot, web, sandbox):
    fill(web.root, {"tree/share/cfg": "wrong", "outside/share/cfg": "right", "outside/lib/a": ""})
    (web.root / "outside/lib/cfg").symlink_to("../share/cfg")
    (web.root / "tree/ext").symlink_to(web.root / "outside/lib")
    vacuum("publish", web.root / "tree")
    assert not parrot([(f"{web.grow}/tree/", sandbox)]).errors
    assert (sandbox / "ext/cfg").read_text() == "right"


def test_a_link_may_pass_outside_the_directory_or_lead_into_a_loop(parrot, web, sandbox):
    fill(web.root, {"1/lib/a": "text", "2/b": ""})
    (web.root / "1/x").symlink_to("../2/../1/lib/a")
    (web.root / "1/loop").symlink_to("loop/../loop")
    vacuum("publish", web.root)
    assert not parrot([(f"{web.grow}/1/", sandbox)]).errors
    assert ((sandbox / "x").read_text(), (sandbox / "loop").exists()) == ("text", False)


def test_the_nearest_index_counts_whatever_else_the_job_has_fetched(parrot, web, sandbox):
    vacuum("publish", fill(web.root, {"top": "", "release/a": "old", "release/b": ""}))
    vacuum("publish", fill(web.root / "release", {"a": "new!"}))
    pairs = [(f"{web.grow}/{name}", sandbox / name) for name in ("top", "release/a", "release/b")]
    assert not parrot(pairs, PARROT_PARALLEL="1").errors
    assert (sandbox / "release/a").read_text() == "new!"
    assert web.count("/release/b/.growfschecksum") == 0


def test_a_tree_on_port_443_comes_over_https(parrot, tmp_path, sandbox):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate(tmp_path, "server", "/CN=server", None, "subjectAltName=IP:127.0.0.1"))
    with FaultyServer(fill(tmp_path / "tree", {"a": "text"}), tls=tls, port=443) as server:
        vacuum("publish", server.root)
        pairs = [(f"parrot://grow/{server.address}/", sandbox)]
        assert "bad server certificate" in parrot(pairs).errors[0]
        assert not parrot(pairs, SSL_CERT_FILE=os.fspath(tmp_path / "server.crt")).errors
    assert contents(sandbox) == {"a": "text"}

import ssl

import pytest

from tests.transfer.faulty import FaultyServer
from tests.transfer.plugins import AWKWARD, contents, fill, kinds
from tests.transfer.servers import certificate, free_port
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

pytestmark = pytest.mark.transfer

BODY = "x" * 100_000


@pytest.fixture(scope="module")
def identity(home):
    return certificate(home, "web", "/CN=web", None, "subjectAltName=IP:127.0.0.1")


@pytest.fixture
def secure(identity, tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(identity)
    with FaultyServer(fill(tmp_path / "secure", {"a": "text"}), tls=tls) as server:
        credentials = fill(tmp_path / "creds", {"store_read.use": '{"access_token": "Sesame"}'})
        server.trust = {"SSL_CERT_FILE": str(identity), "_CONDOR_CREDS": str(credentials)}
        server.url = f"store.read+parrot://https/{server.address}"
        yield server


def test_awkward_names_survive_both_ways(parrot, nginx, sandbox, tmp_path):
    files = {name: name for name in AWKWARD}
    fill(tmp_path / "out", files | {"why?": "?"})
    url = f"parrot://http/{nginx.address}/new dir"
    assert not parrot(
        [(f"{url}/{path.name}", path) for path in (tmp_path / "out").iterdir()], upload=True
    ).errors
    assert contents(nginx.root / "new dir") == files | {"why?": "?"}
    assert not parrot([(f"{url}/{name}", sandbox / name) for name in files]).errors
    assert contents(sandbox) == files


def test_many_files_share_a_few_connections(parrot, web, sandbox):
    files = {f"f{number}": str(number) for number in range(200)}
    fill(web.root, files)
    web.latency = 0.01
    parrot([(f"{web.http}/{name}", sandbox / name) for name in files], PARROT_PARALLEL="8")
    assert contents(sandbox) == files
    assert 1 < web.connections <= 8


def test_passing_faults_are_retried(parrot, web, sandbox):
    fill(web.root, {"a": BODY})
    web.faults["/a"] = [503, "drop", "cut", 429]
    assert not parrot([(f"{web.http}/a", sandbox / "a")]).errors
    assert contents(sandbox) == {"a": BODY}


@pytest.mark.parametrize(
    ("fault", "attempts", "words", "kind"),
    [
        (404, 1, "HTTP 404", ("Specification", None)),
        (403, 1, "HTTP 403", ("Authorization", "Authorization")),
        (206, 1, "HTTP 206", ("Transfer", None)),
        (500, 2, "HTTP 500", ("Transfer", None)),
        ("cut", 2, "connection was cut", ("Transfer", None)),
        ("drop", 2, "connection was cut", ("Transfer", None)),
        ("stall", 2, "stalled", ("Transfer", "TooSlow")),
        ("drip", 2, "stalled", ("Transfer", "TooSlow")),
    ],
)
def test_a_lasting_fault_is_typed_and_spares_the_old_file(parrot, web, sandbox, fault, attempts, words, kind):
    fill(web.root, {"a": BODY})
    fill(sandbox, {"a": "old"})
    web.faults["/a"] = [fault] * 9
    stall = "0.5" if words == "stalled" else "60"
    (ad,) = parrot(
        [(f"{web.http}/a?sig=Sesame", sandbox / "a")], PARROT_ATTEMPTS="2", PARROT_STALL_SECONDS=stall
    ).ads
    assert ad["TransferError"].startswith(f"cannot download {web.http}/a: ")
    assert words in ad["TransferError"]
    assert "Sesame" not in ad["TransferError"] + repr(ad["TransferErrorData"])
    assert (kinds(ad), len(ad["TransferErrorData"])) == (kind, attempts)
    assert contents(sandbox) == {"a": "old"}


def test_the_deadline_gives_every_file_a_result(parrot, web, sandbox):
    fill(web.root, {"a": BODY})
    web.faults["/a"] = ["drip"] * 9
    pairs = [(f"{web.http}/a", sandbox / name) for name in "abc"]
    ads = parrot(pairs, PARROT_DEADLINE_SECONDS="1", PARROT_PARALLEL="1").ads
    assert [kinds(ad) for ad in ads] == [("Transfer", "TimedOut")] * 3
    assert contents(sandbox) == {}


def test_a_dead_server_is_not_retried_for_every_file(parrot, sandbox):
    url = f"parrot://http/127.0.0.1:{free_port()}"
    result = parrot([(f"{url}/{number}", sandbox / str(number)) for number in range(50)], PARROT_PARALLEL="2")
    assert {kinds(ad) for ad in result.ads} == {("Contact", None)}
    assert sum("not tried" in error for error in result.errors) >= 48


def test_a_percent_code_gets_a_hint(parrot, web, sandbox):
    assert "a path is literal" in parrot([(f"{web.http}/a%20b", sandbox / "a")]).errors[0]


def test_a_dead_proxy_is_passed_over(parrot, nginx, squid, sandbox):
    fill(nginx.root, {"proxied": "text"})
    proxies = f"http://127.0.0.1:{free_port()};{squid.address}"
    pairs = [(f"parrot://http/{nginx.address}/proxied", sandbox / "a")]
    assert not parrot(pairs, PARROT_PROXIES=proxies, PARROT_ATTEMPTS="1").errors
    assert "/proxied" in squid.log.read_text()


@pytest.mark.parametrize(("last", "errors"), [("", 1), (";direct", 0)])
def test_proxies_are_bypassed_only_if_the_list_says_so(parrot, web, sandbox, last, errors):
    fill(web.root, {"a": "text"})
    result = parrot(
        [(f"{web.http}/a", sandbox / "a")], HTTP_PROXY=f"http://me:Sesame@127.0.0.1:{free_port()}{last}"
    )
    assert len(result.errors) == errors
    assert ("through the proxy 127.0.0.1" in result.everything) == bool(errors)
    assert "Sesame" not in result.everything


def test_no_proxy_excepts_a_server_from_the_usual_variable(parrot, web, sandbox):
    fill(web.root, {"a": "text"})
    variables = {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": "example.org,127.0.0.1"}
    assert not parrot([(f"{web.http}/a", sandbox / "a")], **variables).errors


def test_a_token_goes_only_to_the_server_that_was_named(parrot, secure, identity, sandbox):
    tls = secure.socket.context
    with FaultyServer(secure.root, tls=tls) as other:
        secure.faults["/a"] = [f"https://{other.address}/a"]
        assert not parrot([(f"{secure.url}/a", sandbox / "a")], **secure.trust).errors
    assert [server.requests[0][2]["Authorization"] for server in (secure, other)] == ["Bearer Sesame", None]


def test_an_unknown_certificate_is_refused(parrot, secure, sandbox):
    (error,) = parrot([(f"parrot://https/{secure.address}/a", sandbox / "a")]).errors
    assert "bad server certificate" in error


def test_a_redirect_to_plain_http_is_refused(parrot, secure, web, sandbox):
    secure.faults["/a"] = [f"http://{web.address}/a"]
    assert "less secure" in parrot([(f"{secure.url}/a", sandbox / "a")], **secure.trust).errors[0]


def test_a_remote_server_cannot_redirect_to_the_node(parrot, web, sandbox, tmp_path):
    with FaultyServer(tmp_path / "remote", EXPERIMENT_ADDRESS) as remote:
        remote.faults["/a"] = [f"http://{web.address}/a"]
        (error,) = parrot([(f"parrot://http/{remote.address}/a", sandbox / "a")]).errors
    assert "an address on this host" in error
    assert not web.requests

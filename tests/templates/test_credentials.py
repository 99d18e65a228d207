"""Limited proxies, checked by OpenSSL, and tokens."""

import base64
import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from tests.support.certificates import issue
from tests.support.commands import run, vacuum
from tests.support.pool import section
from vacuum.errors import VacuumError
from vacuum.templates.tokens import read_token


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    authority = issue(directory, "ca", "/O=Grid/CN=CA")
    certificate, key = issue(directory, "host", "/O=Grid/CN=vm.example.org", authority, days=10)
    (directory / "x509cert.pem").write_bytes(certificate.read_bytes().replace(b"\n", b"\r\n"))
    (directory / "x509key.pem").symlink_to(key)
    run("openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:secret", "-out", directory / "locked.key")
    (directory / "template").write_text("##user_data_option_x509_proxy##")
    return directory


def render(keys, **own):
    defaults = {"machine_model": "process", "user_data": keys / "template"}
    (keys / "a.conf").write_text(section("machinetype pilot", **defaults | own))
    return vacuum("render", "pilot", "--config", keys, check=False)


@pytest.fixture(scope="module")
def proxy(keys):
    rendered = render(keys, user_data_proxy="true", machinetype_path=keys, max_wallclock_seconds=7200)
    (keys / "proxy.pem").write_text(rendered.stdout)
    return keys / "proxy.pem"


def test_openssl_takes_it_for_a_limited_proxy(keys, proxy):
    run("openssl", "verify", "-allow_proxy_certs", "-CAfile", keys / "ca.pem", "-untrusted", proxy, proxy)
    text = run("openssl", "x509", "-in", proxy, "-noout", "-text").stdout
    assert "Policy Language: 1.3.6.1.4.1.3536.1.1.1.9" in text
    assert "Subject: O=Grid, CN=vm.example.org, CN=pilot" in text


def test_it_holds_its_own_key_and_not_the_issuers(keys, proxy):
    blocks = [line[11:-5] for line in proxy.read_text().splitlines() if line.startswith("-----BEGIN")]
    assert blocks == ["CERTIFICATE", "RSA PRIVATE KEY", "CERTIFICATE"]
    public = run("openssl", "pkey", "-in", proxy, "-pubout").stdout
    assert public == run("openssl", "x509", "-in", proxy, "-noout", "-pubkey").stdout
    assert public != run("openssl", "pkey", "-in", keys / "host.key", "-pubout").stdout


def test_it_lasts_little_longer_than_a_machine(proxy):
    left = x509.load_pem_x509_certificate(proxy.read_bytes()).not_valid_after_utc - datetime.now(UTC)
    assert timedelta(hours=2) < left <= timedelta(hours=3)


def test_the_legacy_form_with_the_keys_of_2015(keys):
    rendered = render(
        keys, user_data_proxy_cert="host.pem", user_data_proxy_key="host.key", legacy_proxy="yes"
    )
    certificate = x509.load_pem_x509_certificate(rendered.stdout.encode())
    assert certificate.subject.rfc4514_string() == "CN=limited proxy,CN=vm.example.org,O=Grid"
    assert [type(extension.value) for extension in certificate.extensions] == [x509.KeyUsage]


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ({"max_wallclock_seconds": 11 * 86400}, "before a new machine would end"),
        ({"user_data_proxy_key": "ca.key"}, "is not the key of the first certificate"),
        ({"user_data_proxy_key": "locked.key"}, "has a pass phrase"),
        ({"user_data_proxy_cert": "host.key"}, "holds no certificate"),
    ],
)
def test_an_unusable_issuer_is_named(keys, own, cause):
    result = render(keys, **{"user_data_proxy_cert": "host.pem", "user_data_proxy_key": "host.key"} | own)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr


def jwt(seconds_left):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + seconds_left}).encode()).rstrip(b"=")
    return b"e30." + claims + b".c2ln"


@pytest.mark.parametrize("token", [jwt(3600), b"opaque", b"not.a.jwt"], ids=["jwt", "opaque", "dotted"])
def test_a_token_is_read_however_it_was_saved(tmp_path, token):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf" + token + b"\r\n")
    assert read_token(tmp_path / "token") == token


@pytest.mark.parametrize(
    ("token", "cause"), [(jwt(-1), "has expired"), (b"\n", "is empty")], ids=["old", "empty"]
)
def test_a_useless_token_is_refused(tmp_path, token, cause):
    (tmp_path / "token").write_bytes(token)
    with pytest.raises(VacuumError, match=cause):
        read_token(tmp_path / "token")

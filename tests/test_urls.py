import pytest

from transfer_plugins.urls import without_secrets


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("https://ann:hush@example.org:8443/a?token=hush#hush", "https://example.org:8443/a"),
        ("HTTPS://hush@example.org/a#hush", "HTTPS://example.org/a"),
        ("https://ann:hu@sh@example.org/a", "https://example.org/a"),
        ("http://squid/ann@example.org/a", "http://squid/ann@example.org/a"),
        ("parrot://http/hush@example.org/run#7?hush", "parrot://http/example.org/run#7"),
        ("my.token+parrot://grow/ann:hush@example.org/a", "my.token+parrot://grow/example.org/a"),
        ("globus://collection/a?hush", "globus://collection/a"),
        ("gsiftp://ann:hush@example.org/a", "gsiftp://example.org/a"),
        ("docker://busybox@sha256:12ab", "docker://busybox@sha256:12ab"),
        ("/srv/why?/a#1.iso", "/srv/why?/a#1.iso"),
    ],
)
def test_no_login_query_or_fragment_is_shown(name, shown):
    assert without_secrets(name) == shown

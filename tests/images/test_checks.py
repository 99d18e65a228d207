"""Truncated images, made by the real tools, and CernVM's signatures."""

import base64
import os
import random
import shutil

import pytest

from tests.support.certificates import issue
from tests.support.commands import run
from transfer_plugins.web import GRID_AUTHORITIES
from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError

SIGNER = r"/CN=cvm-sign01\.example\.org$"
MAKERS = {
    "qcow2": "qemu-img convert -O qcow2 tree/file image",
    "compressed qcow2": "qemu-img convert -c -O qcow2 tree/file image",
    "ext": "mke2fs -qt ext4 -d tree image 4M",
    "squashfs": "/opt/apptainer/bin/mksquashfs tree image",
    "sif": "/opt/apptainer/bin/mksquashfs tree part && apptainer sif new image && "
    "apptainer sif add --datatype 4 --partarch 2 --partfs 1 --parttype 2 image part",
    "iso": "pycdlib-genisoimage -o image tree",
    "dos disk": "truncate -s 4M image && echo , | sfdisk -X dos image",
    "gpt disk": "truncate -s 4M image && echo , | sfdisk -X gpt image",
}


@pytest.mark.parametrize("kind", MAKERS)
def test_an_image_that_is_shorter_than_its_headers_say_is_refused(get, tmp_path, kind):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_bytes(random.Random(0).randbytes(2**19).hex().encode())
    run("sh", "-c", MAKERS[kind], cwd=tmp_path)
    image = tmp_path / "image"
    assert get(image).kind == kind.split()[-1]
    os.truncate(image, image.stat().st_size * 3 // 4)
    with pytest.raises(ExperimentError, match="is truncated"):
        get(image)


def test_a_missing_file_is_the_sites_fault(get):
    with pytest.raises(VacuumError, match="cannot read the image /absent") as caught:
        get("/absent")
    assert not isinstance(caught.value, ExperimentError)


def test_a_link_in_cvmfs_cannot_lead_to_the_nodes_files(get, tmp_path):
    (tmp_path / "private").write_text("the node's")
    run("mkdir", "-p", "/cvmfs/links.example.org")
    try:
        run("ln", "-s", tmp_path / "private", "/cvmfs/links.example.org/image")
        with pytest.raises(ExperimentError, match="leads out of /cvmfs"):
            get("/cvmfs/links.example.org/image")
    finally:
        shutil.rmtree("/cvmfs/links.example.org")


@pytest.fixture(scope="module")
def signers(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    authority, subject = issue(directory, "ca", "/O=Grid/CN=CA"), "/O=Grid/CN=cvm-sign01.example.org"
    signers = {
        "sound": issue(directory, "sound", subject, authority),
        "revoked": issue(directory, "revoked", subject, authority),
        "self-made": issue(directory, "self-made", subject),
        "another": issue(directory, "another", "/O=Grid/CN=someone", authority),
        "imitation": issue(directory, "imitation", r"/O=Grid/CN=x\/CN=cvm-sign01.example.org", authority),
    }
    (directory / "index").touch()
    (directory / "ca.cnf").write_text("[ca]\ndefault_ca=own\n[own]\ndatabase=index\ndefault_md=sha256\n")
    GRID_AUTHORITIES.mkdir(parents=True, exist_ok=True)
    for action in (
        ["-revoke", "revoked.pem"],
        ["-gencrl", "-crldays", 1, "-out", GRID_AUTHORITIES / "ca.crl"],
    ):
        run(
            "openssl",
            "ca",
            "-config",
            "ca.cnf",
            "-cert",
            "ca.pem",
            "-keyfile",
            "ca.key",
            *action,
            cwd=directory,
        )
    shutil.copy(authority[0], GRID_AUTHORITIES)
    run("openssl", "rehash", GRID_AUTHORITIES)
    yield signers
    shutil.rmtree(GRID_AUTHORITIES)


def signed(path, signer):
    """The last block lacks commas, as the published ones do."""
    body = random.Random(0).randbytes(100_000) + b'{"ucernvm-version": "2.7"}'.ljust(32768, b"\0")
    signature = run("openssl", "dgst", "-sha256", "-sign", signer[1], input=body, text=False).stdout
    block = b'{"certificate": "%s",\n"howto-verify": ["a <signature>"\n"b"],\n"signature": "%s"}' % (
        base64.b64encode(signer[0].read_bytes()),
        base64.b64encode(signature),
    )
    path.write_bytes(body + block.ljust(32768, b"\0"))
    return path


def test_a_soundly_signed_image_is_taken_and_a_changed_one_is_not(get, tmp_path, signers):
    image = signed(tmp_path / "image", signers["sound"])
    assert get(image, image_signing_dn=SIGNER).path == str(image)
    image.write_bytes(b"x" + image.read_bytes()[1:])
    with pytest.raises(ExperimentError, match="does not match its signature"):
        get(image, image_signing_dn=SIGNER)


@pytest.mark.parametrize(
    ("signer", "cause"),
    [
        ("revoked", "not trusted: certificate revoked"),
        ("self-made", "not trusted: .*self-signed"),
        ("another", "signed by /O=Grid/CN=someone, which image_signing_dn does not match"),
        ("imitation", "image_signing_dn does not match"),
    ],
)
def test_a_wrong_signer_is_refused(get, tmp_path, signers, signer, cause):
    with pytest.raises(ExperimentError, match=cause):
        get(signed(tmp_path / "image", signers[signer]), image_signing_dn=SIGNER)


def test_an_unsigned_image_is_refused(get, tmp_path):
    (tmp_path / "image").write_bytes(b"unsigned")
    with pytest.raises(ExperimentError, match="has no readable signature"):
        get(tmp_path / "image", image_signing_dn=SIGNER)


def test_a_node_with_no_authorities_is_at_fault(get, tmp_path, signers):
    hidden = GRID_AUTHORITIES.rename(GRID_AUTHORITIES.with_name("hidden"))
    try:
        with pytest.raises(VacuumError, match="there are no authorities") as caught:
            get(signed(tmp_path / "image", signers["sound"]), image_signing_dn=SIGNER)
    finally:
        hidden.rename(GRID_AUTHORITIES)
    assert not isinstance(caught.value, ExperimentError)

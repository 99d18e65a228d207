"""CernVM's image signatures: the last block is JSON, with a certificate and its signature of the rest."""

import base64
import re
import subprocess
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa, utils

from transfer_plugins.web import GRID_AUTHORITIES
from vacuum.errors import VacuumError
from vacuum.images.contents import SIGNATURE_BYTES, BadImageError, Contents
from vacuum.programs import find_program


def verify(path: Path, contents: Contents, signer_pattern: str) -> None:
    with path.open("rb") as image:
        image.seek(max(0, contents.size - SIGNATURE_BYTES))
        block = image.read()
    try:
        certificate = x509.load_pem_x509_certificate(_field(block, b"certificate"))
        signature, key = _field(block, b"signature"), certificate.public_key()
    except ValueError as error:
        raise BadImageError("has no readable signature, which image_signing_dn demands") from error
    try:
        if not isinstance(key, rsa.RSAPublicKey):
            raise InvalidSignature
        digest = bytes.fromhex(contents.signed_sha256)
        key.verify(signature, digest, padding.PKCS1v15(), utils.Prehashed(hashes.SHA256()))
    except InvalidSignature:
        raise BadImageError("does not match its signature") from None
    subject = _slash_form(certificate.subject)
    _verify_chain(certificate, subject)
    if not re.search(signer_pattern, subject):
        raise BadImageError(f"is signed by {subject}, which image_signing_dn does not match")


def _field(block: bytes, name: bytes) -> bytes:
    """Published blocks lack some of JSON's commas, so the two fields that matter are picked out."""
    if not (match := re.search(rb'"%s"\s*:\s*"([^"]+)"' % name, block)):
        raise ValueError(name)
    return base64.b64decode(match[1].replace(b"\\n", b""))


def _slash_form(name: x509.Name) -> str:
    """A slash in a value is escaped, or a subject could imitate another's."""
    names = {x509.NameOID.EMAIL_ADDRESS: "emailAddress"}
    parts = (f"{names.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}" for part in name)
    return "".join("/" + re.sub(r"/(?=\w+=)", "%2F", part) for part in parts)


def _verify_chain(certificate: x509.Certificate, subject: str) -> None:
    """OpenSSL reads the grid's directory of authorities as it is laid out."""
    if not any(GRID_AUTHORITIES.glob("*.0")):
        raise VacuumError(f"cannot check the image's signer: there are no authorities in {GRID_AUTHORITIES}")
    openssl = find_program("openssl", "openssl")
    command = [openssl, "verify", "-no-CAfile", "-no-CAstore", "-CApath", str(GRID_AUTHORITIES), "-crl_check"]
    pem = certificate.public_bytes(serialization.Encoding.PEM).decode()
    result = subprocess.run(command, input=pem, capture_output=True, text=True, check=False)
    faults = set(re.findall(r"depth lookup: (.*)", result.stderr))
    if faults and faults <= {"unable to get certificate CRL", "CRL has expired"}:
        # Without a current list, the signer is not known to be revoked.
        result = subprocess.run(command[:-1], input=pem, capture_output=True, text=True, check=False)
        faults = set(re.findall(r"depth lookup: (.*)", result.stderr))
    if result.returncode:
        raise BadImageError(f"is signed by {subject}, who is not trusted: {', '.join(sorted(faults))}")

"""Limited X.509 proxies. They are made on the submit host, so the long-lived key never reaches a worker."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from vacuum.config.schema import MachineType
from vacuum.errors import VacuumError
from vacuum.files import read_bounded

_MAX_PEM_BYTES = 2**20
_CLOCK_SKEW = timedelta(minutes=5)
_TIME_TO_START = timedelta(hours=1)

# RFC 3820's proxyCertInfo, in DER: no path length, and Globus's "limited" policy, 1.3.6.1.4.1.3536.1.1.1.9.
_LIMITED = x509.UnrecognizedExtension(
    x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14"), bytes.fromhex("300f300d060b2b060104019b5001010109")
)
_KEY_USAGE = x509.KeyUsage(
    digital_signature=True,
    key_encipherment=True,
    key_agreement=True,
    content_commitment=False,
    data_encipherment=False,
    key_cert_sign=False,
    crl_sign=False,
    encipher_only=False,
    decipher_only=False,
)


def make_proxy(machinetype: MachineType) -> bytes:
    """PEM: the proxy, its key, and the issuer's chain. It outlasts a machine that starts within the hour."""
    source = Path(machinetype.user_data_proxy_cert or "")
    chain, issuer_key = _read_issuer(source, Path(machinetype.user_data_proxy_key or ""))
    issuer, now = chain[0], datetime.now(UTC)
    needed = now + timedelta(seconds=machinetype.max_wallclock_seconds)
    if (expiry := issuer.not_valid_after_utc) < needed:
        raise VacuumError(
            f"{source} is valid until {expiry:%Y-%m-%d %H:%M} UTC, before a new machine would end"
        )

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    name = "limited proxy" if machinetype.legacy_proxy else machinetype.name
    last = x509.RelativeDistinguishedName([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = x509.CertificateBuilder(
        issuer_name=issuer.subject,
        subject_name=x509.Name([*issuer.subject.rdns, last]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SKEW,
        not_valid_after=min(expiry, needed + _TIME_TO_START),
    ).add_extension(_KEY_USAGE, critical=True)
    if not machinetype.legacy_proxy:
        builder = builder.add_extension(_LIMITED, critical=True)
    pem = serialization.Encoding.PEM
    return b"".join(
        [
            builder.sign(issuer_key, hashes.SHA256()).public_bytes(pem),
            key.private_bytes(
                pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
            ),
            *(certificate.public_bytes(pem) for certificate in chain),
        ]
    )


def _read_issuer(
    chain_file: Path, key_file: Path
) -> tuple[list[x509.Certificate], rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey]:
    try:
        chain = x509.load_pem_x509_certificates(read_bounded(chain_file, _MAX_PEM_BYTES))
    except ValueError:
        raise VacuumError(f"{chain_file} holds no certificate in PEM form") from None
    try:
        key = serialization.load_pem_private_key(read_bounded(key_file, _MAX_PEM_BYTES), password=None)
    except TypeError:
        raise VacuumError(f"{key_file} has a pass phrase; remove that with `openssl pkey`") from None
    except ValueError:
        raise VacuumError(f"{key_file} holds no private key in PEM form") from None
    if not isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise VacuumError(f"{key_file} is neither an RSA nor an elliptic-curve key")
    if key.public_key() != chain[0].public_key():
        raise VacuumError(f"{key_file} is not the key of the first certificate in {chain_file}")
    return chain, key

"""A certificate authority of the tests' own, made with the real `openssl`."""

from tests.support.commands import run


def issue(directory, name, subject, authority=None, days=30):
    """Returns the certificate's and the key's paths. With no authority, it is one."""
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", subject, "-days", days]
    if authority:
        command += ["-CA", authority[0], "-CAkey", authority[1], "-addext", "basicConstraints=CA:false"]
    run(*command, "-out", certificate, "-keyout", key)
    return certificate, key

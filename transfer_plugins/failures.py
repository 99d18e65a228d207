"""Why a transfer failed, in the terms of HTCondor's `TransferErrorData`."""

import errno
import socket
import ssl
from enum import Enum


class Cause(Enum):
    """Each value is a name, HTCondor's `ErrorType` and `FailureType`, and whether to try again."""

    PARAMETER = ("parameter", "Parameter", None, False)
    UNKNOWN_NAME = ("unknown name", "Resolution", "Definitive", False)
    NO_RESOLVER = ("no resolver", "Resolution", "PreContact", True)
    CONTACT = ("contact", "Contact", None, True)
    NO_PROXY = ("no proxy", "Contact", None, True)
    NOT_MOUNTED = ("not mounted", "Contact", None, True)
    BAD_CERTIFICATE = ("bad certificate", "Authorization", "Authentication", False)
    MISSING = ("missing", "Specification", None, False)
    UNAUTHENTICATED = ("unauthenticated", "Authorization", "Authentication", False)
    FORBIDDEN = ("forbidden", "Authorization", "Authorization", False)
    INTERRUPTED = ("interrupted", "Transfer", None, True)
    CORRUPT = ("corrupt", "Transfer", None, True)
    REFUSED = ("refused", "Transfer", None, False)
    STALLED = ("stalled", "Transfer", "TooSlow", True)
    TIMED_OUT = ("timed out", "Transfer", "TimedOut", False)
    NO_SPACE = ("no space", "Transfer", "NoSpace", False)
    QUOTA = ("quota", "Transfer", "Quota", False)

    def __init__(self, _: str, error_type: str, failure_type: str | None, transient: bool) -> None:
        self.error_type, self.failure_type, self.transient = error_type, failure_type, transient


class TransferError(Exception):
    """A fault that its message explains in full. `code` is an HTTP status or an errno, if there is one."""

    def __init__(self, cause: Cause, message: str, *, code: int = 0, wait: float = 0) -> None:
        super().__init__(message)
        self.cause, self.code, self.wait = cause, code, wait
        self.server = ""
        self.earlier: list[TransferError] = []

    def about(self, subject: str) -> TransferError:
        """The same failure, said of one file of a directory or of one server of several."""
        told = TransferError(self.cause, f"{subject}: {self}", code=self.code, wait=self.wait)
        told.server, told.earlier = self.server, self.earlier
        return told


_BY_ERRNO = {
    errno.ENOSPC: Cause.NO_SPACE,
    errno.EDQUOT: Cause.QUOTA,
    errno.ENOENT: Cause.MISSING,
    errno.ENOTDIR: Cause.MISSING,
    errno.EACCES: Cause.FORBIDDEN,
    errno.EPERM: Cause.FORBIDDEN,
    errno.ECONNREFUSED: Cause.CONTACT,
    errno.EHOSTUNREACH: Cause.CONTACT,
    errno.ENETUNREACH: Cause.CONTACT,
    errno.EIO: Cause.INTERRUPTED,
}


def explain(error: BaseException) -> TransferError:
    """Any exception as a failure, since HTCondor reschedules a job for ever if its plugin crashes."""
    match error:
        case TransferError():
            return error
        case socket.gaierror():
            cause = Cause.NO_RESOLVER if error.errno == socket.EAI_AGAIN else Cause.UNKNOWN_NAME
            return TransferError(cause, f"cannot resolve the server's name: {error.strerror}")
        case ssl.SSLCertVerificationError():
            return TransferError(Cause.BAD_CERTIFICATE, f"bad server certificate: {error.verify_message}")
        case TimeoutError():
            return TransferError(Cause.STALLED, "stalled: the server stopped answering")
        case OSError(errno=int(number)) if number in _BY_ERRNO and not isinstance(error, ssl.SSLError):
            return TransferError(_BY_ERRNO[number], str(error.strerror), code=number)
        case ConnectionError() | ssl.SSLError() | EOFError():
            return TransferError(Cause.INTERRUPTED, "the connection was cut")
        case OSError():
            return TransferError(Cause.REFUSED, error.strerror or str(error), code=error.errno or 0)
    return TransferError(Cause.REFUSED, f"unexpected {type(error).__name__}: {error}")


def innermost(error: BaseException) -> BaseException:
    """What a library's exception wraps. The outer messages are long, and quote the URL with its query."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error

"""Calls to Globus as one identity, with the run's retries and with failures that name their cause."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import override
from urllib.parse import urlsplit

import globus_sdk
from globus_sdk.authorizers import GlobusAuthorizer
from globus_sdk.transport import RequestsTransport, RetryConfig

from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError, explain, innermost
from transfer_plugins.tokens import read_token, token_file
from transfer_plugins.web import cause_of_status

_TRANSFER = "transfer.api.globus.org"
_CALLS, _WINDOW_SECONDS = 150, 10  # Globus allows a user 200.
_BY_CODE = {
    "ConsentRequired": Cause.FORBIDDEN,
    "PermissionDenied": Cause.FORBIDDEN,
    "NotFound": Cause.MISSING,
    "Exists": Cause.REFUSED,
    "TooManyPendingJobs": Cause.INTERRUPTED,
    "GCDisconnected": Cause.CONTACT,
}


class Service(GlobusAuthorizer):
    """The identity is the job's token `credential`, or else the client in `$GLOBUS_CLIENT_FILE`."""

    def __init__(self, run: Run, credential: str | None = None) -> None:
        self.run = run
        self.credential = credential or "globus"
        self._transport = RequestsTransport(http_timeout=run.timeout)
        # Run.retry does the retrying, because it knows the deadline.
        self.client = globus_sdk.TransferClient(
            authorizer=self, transport=self._transport, retry_config=RetryConfig(max_retries=0)
        )
        client_file = "" if credential else run.settings.text("CLIENT_FILE")
        self._auth = self._auth_client(client_file) if client_file else None
        self._scopes: tuple[str, ...] = (f"urn:globus:auth:scope:{_TRANSFER}:all",)
        self._tokens: dict[tuple[str, ...], globus_sdk.ClientCredentialsAuthorizer] = {}
        self._lock = threading.Lock()
        self._recent: deque[float] = deque([-_WINDOW_SECONDS], maxlen=_CALLS)

    def close(self) -> None:
        self._transport.close()

    def call[T](self, action: Callable[[globus_sdk.TransferClient], T]) -> T:
        def attempt(_: object) -> T:
            if len(self._recent) == _CALLS:
                self.run.sleep(self._recent[0] + _WINDOW_SECONDS - time.monotonic())
            self._recent.append(time.monotonic())
            try:
                try:
                    return action(self.client)
                except globus_sdk.TransferAPIError as error:
                    if not self._can_mend(error):
                        raise
                return action(self.client)
            except globus_sdk.GlobusError as error:
                raise _translate(error) from None

        return self.run.retry(urlsplit(self.client.base_url).netloc, attempt)

    @override
    def get_authorization_header(self) -> str:
        if self._auth:
            return self._client_header(self._auth, self._scopes)
        return f"Bearer {read_token(self.credential, self.run, _TRANSFER)}"

    def https_header(self, collection: str, *, needs_data_access: bool) -> str:
        """A collection's HTTPS server takes a token of its own."""
        if self._auth:
            names = ["https"] + ["data_access"] * needs_data_access
            scopes = tuple(f"https://auth.globus.org/scopes/{collection}/{name}" for name in names)
            try:
                return self._client_header(self._auth, scopes)
            except globus_sdk.GlobusError as error:
                raise _translate(error) from None
        names = [f"{self.credential}_{collection}", f"{self.credential}_https"]
        name = next((name for name in names if token_file(name, self.run)), self.credential)
        return f"Bearer {read_token(name, self.run, collection)}"

    def _client_header(self, auth: globus_sdk.ConfidentialAppAuthClient, scopes: tuple[str, ...]) -> str:
        with self._lock:
            if scopes not in self._tokens:
                self._tokens[scopes] = globus_sdk.ClientCredentialsAuthorizer(auth, scopes)
            header = self._tokens[scopes].get_authorization_header()
        self.run.secrets.add(header.removeprefix("Bearer "))
        return header

    def _can_mend(self, error: globus_sdk.TransferAPIError) -> bool:
        """A client consents for itself by asking for the scopes. A token may have been renewed just now."""
        if self._auth and error.info.consent_required:
            self._scopes = tuple(dict.fromkeys([*self._scopes, *error.info.consent_required.required_scopes]))
            return True
        if error.http_status == 401:
            self._tokens.clear()
        return error.http_status == 401

    def _auth_client(self, name: str) -> globus_sdk.ConfidentialAppAuthClient:
        job_ad = self.run.settings.environment.get("_CONDOR_JOB_AD", "")
        try:
            client = json.loads((Path(job_ad).parent / name).read_bytes())
            client_id, secret = client["client_id"].strip(), client["client_secret"].strip()
        except OSError as error:
            raise TransferError(Cause.UNAUTHENTICATED, f"cannot read {name}: {error.strerror}") from None
        except ValueError, LookupError, TypeError, AttributeError:
            message = f"{name} must be JSON with a client_id and a client_secret"
            raise TransferError(Cause.UNAUTHENTICATED, message) from None
        self.run.secrets.update(filter(None, [secret]))
        return globus_sdk.ConfidentialAppAuthClient(
            client_id, secret, transport=self._transport, retry_config=RetryConfig(max_retries=0)
        )


def _translate(error: globus_sdk.GlobusError) -> TransferError:
    if not isinstance(error, globus_sdk.GlobusAPIError):
        return explain(innermost(error)).about("Globus is not answering")
    code, status = error.code or "", error.http_status
    cause = next((cause for part, cause in _BY_CODE.items() if part in code), cause_of_status(status))
    message = f"Globus says {code or status}: {(error.message or error.http_reason)[:300]}"
    if error.info.consent_required:
        message = f"missing consent: get a token for {' '.join(error.info.consent_required.required_scopes)}"
    elif status == 401:
        message = f"the credentials are expired or invalid ({message})"
    wait = error.headers.get("Retry-After", "")
    return TransferError(cause, message, code=status, wait=int(wait) if wait.isdecimal() else 0)

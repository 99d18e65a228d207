"""Bearer tokens from HTCondor's credential directory."""

import json
import re
from pathlib import Path

from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError


def token_file(name: str, run: Run) -> Path | None:
    directory = run.settings.environment.get("_CONDOR_CREDS")
    path = Path(directory, f"{name}.use") if directory else None
    return path if path and path.is_file() else None


def read_token(name: str, run: Run, resource_server: str | None = None) -> str:
    """Read afresh each time, since HTCondor renews the file while the job runs.

    The file holds a bare token or a token response. That of Globus may carry tokens for other servers.
    """
    if not (path := token_file(name, run)):
        raise TransferError(Cause.UNAUTHENTICATED, f"the job has no token {name}; see use_oauth_services")
    try:
        token = path.read_text(encoding="utf-8-sig").strip()
        if token.startswith("{"):
            response = json.loads(token)
            by_server = {other["resource_server"]: other for other in response.get("other_tokens", ())}
            token = by_server.get(resource_server, response)["access_token"]
        if re.fullmatch(r"[!-~]+", token):
            run.secrets.add(token)
            return token
    except ValueError, LookupError, TypeError:
        pass
    raise TransferError(Cause.UNAUTHENTICATED, f"{path.name} holds no access token")

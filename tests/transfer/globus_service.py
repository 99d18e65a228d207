"""A stand-in for Globus Transfer, Globus Auth and a collection's HTTPS server, after their documentation."""

import base64
import json
import os
import re
import shutil
import time
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from tests.transfer.faulty import FaultyServer

REMOTE, SITE = "aaaaaaaa-0000-4000-8000-000000000001", "bbbbbbbb-0000-4000-8000-000000000002"
TOKEN, HTTPS_TOKEN, SECRET = "AgTransferToken1", "AgHttpsToken2", "ClientSecret3"
TOKEN_FILE = json.dumps(
    {"access_token": TOKEN, "other_tokens": [{"resource_server": REMOTE, "access_token": HTTPS_TOKEN}]}
)
ALL = "urn:globus:auth:scope:transfer.api.globus.org:all"
DATA_ACCESS = f"{ALL}[*https://auth.globus.org/scopes/{REMOTE}/data_access]"


class Refusal(Exception):
    pass


class GlobusService(FaultyServer):
    """`root` is the remote collection. A task runs when it is asked about, if fewer than three are ahead.

    `faults` may name API paths too, and there `lost` means that the call is made but not answered.
    """

    def __init__(self, root, site_root):
        super().__init__(root)
        self.roots = {REMOTE: root, SITE: site_root}
        self.tokens = {TOKEN: ALL, HTTPS_TOKEN: f"https://auth.globus.org/scopes/{REMOTE}/https"}
        self.tasks, self.calls = {}, []
        self.offers_https, self.needs_consent, self.task_fault = True, False, None
        self.endpoints = [self.endpoint(REMOTE, "if-go-ep", "parag@globusid.org")]
        url = f"http://{self.address}/"
        self.environment = {"GLOBUS_SDK_SERVICE_URL_TRANSFER": url, "GLOBUS_SDK_SERVICE_URL_AUTH": url}

    def endpoint(self, identifier, name, owner):
        return {
            "id": identifier,
            "display_name": name,
            "owner_string": owner,
            "canonical_name": f"u_x#{identifier}",
        }

    def respond(self, handler):
        token = handler.headers.get("Authorization", "").partition(" ")[2]
        fault = self.next_fault(handler.name)
        if handler.name.startswith("/https/"):
            if f"{REMOTE}/https" not in self.tokens.get(token, ""):
                fault = 401 if "X-Requested-With" in handler.headers else f"http://{self.address}/login"
            return handler.serve_file(self.root / handler.name.removeprefix("/https/"), fault)
        if fault not in (None, "lost"):
            return handler.serve_file(self.root, fault)
        try:
            status, reply = 200, self.call(handler, token, dict(parse_qsl(urlsplit(handler.path).query)))
        except Refusal as refusal:
            status, code, message, *more = refusal.args
            reply = {"code": code, "message": message, "request_id": "r"} | dict(*more)
        if fault:
            return handler.serve_file(self.root, "drop")
        return handler.answer(status, json.dumps(reply).encode(), Content_Type="application/json")

    def call(self, handler, token, query):
        if handler.name == "/v2/oauth2/token":
            return self.issue_token(token, dict(parse_qsl(handler.body.decode())))
        self.calls.append(time.monotonic())
        if len(self.calls) > 200 and self.calls[-1] - self.calls[-201] < 10:
            raise Refusal(429, "ClientError.TooManyRequests", "Rate limit exceeded")
        if ALL not in self.tokens.get(token, ""):
            raise Refusal(401, "AuthenticationFailed", f"Token {token} is not active")
        body = json.loads(handler.body or "{}")
        route = handler.name.removeprefix("/v0.10/").split("/")
        if (
            route[0] in ("operation", "transfer")
            and self.needs_consent
            and DATA_ACCESS not in self.tokens[token]
        ):
            raise Refusal(
                403, "ConsentRequired", "Missing required consent", {"required_scopes": [DATA_ACCESS]}
            )
        match route:
            case ["submission_id"]:
                return {"value": str(uuid.uuid4())}
            case ["endpoint", identifier] if identifier == REMOTE:
                server = f"http://{self.address}/https" if self.offers_https else None
                return {"id": REMOTE, "https_server": server, "entity_type": "GCSv5_mapped_collection"}
            case ["endpoint_search"]:
                found = [each for each in self.endpoints if query["filter_fulltext"] in each["display_name"]]
                page = self.page(found, query, 100)
                return {"DATA": page, "has_next_page": bool(page) and page[-1] is not found[-1]}
            case ["operation", "endpoint", identifier, operation] if identifier == REMOTE:
                return self.operate(operation, self.root / (query | body)["path"].lstrip("/"), query)
            case ["transfer"]:
                return self.submit(body)
            case ["task", identifier, *action] if identifier in self.tasks:
                return self.about_task(self.tasks[identifier], *action)
        raise Refusal(404, "ClientError.NotFound", "No such resource")

    def issue_token(self, login, form):
        if (
            base64.b64decode(login).decode() != f"client:{SECRET}"
            or form["grant_type"] != "client_credentials"
        ):
            raise Refusal(401, "UNAUTHORIZED", "Basic auth failed")
        self.tokens[token := f"Ag{uuid.uuid4().hex}"] = form["scope"]
        server = "transfer.api.globus.org" if ALL in form["scope"] else REMOTE
        facts = {"expires_in": 3600, "token_type": "Bearer", "other_tokens": []}
        return facts | {"access_token": token, "resource_server": server, "scope": form["scope"]}

    def page(self, items, query, most):
        offset, limit = int(query.get("offset", 0)), int(query.get("limit", most))
        if limit > most:
            raise Refusal(400, "ClientError.BadRequest", "The limit is too large")
        return items[offset : offset + limit]

    def operate(self, operation, path, query):
        if not (path.parent if operation == "mkdir" else path).exists():
            raise Refusal(404, "ClientError.NotFound", "Path not found")
        if operation == "stat":
            return self.file(path)
        if operation == "ls":
            return {"DATA": [self.file(child) for child in self.page(sorted(path.iterdir()), query, 100_000)]}
        if path.exists():
            raise Refusal(502, "ExternalError.MkdirFailed.Exists", "Path already exists")
        path.mkdir()
        return {"code": "DirectoryCreated"}

    def file(self, path):
        status = path.stat()
        return {
            "name": path.name,
            "type": "dir" if path.is_dir() else "file",
            "size": status.st_size,
            "permissions": f"{status.st_mode & 0o777:04o}",
            "last_modified": str(datetime.fromtimestamp(int(status.st_mtime), UTC)),
        }

    def submit(self, document):
        for task in self.tasks.values():
            if task["document"]["submission_id"] == document["submission_id"]:
                return {"code": "Duplicate", "task_id": task["task_id"]}
        if not document["DATA"]:
            raise Refusal(
                400, "ClientError.BadRequest.NoTransferItems", "A transfer requires at least one item"
            )
        if len(self.pending()) >= 100:
            raise Refusal(409, "ClientError.Conflict.TooManyPendingJobs", "Too many pending jobs")
        return {"code": "Accepted", "task_id": self.add_task(document)["task_id"]}

    def add_task(self, document):
        task = {
            "task_id": str(uuid.uuid4()),
            "status": "ACTIVE",
            "nice_status": "Queued",
            "bytes_transferred": 0,
        }
        return self.tasks.setdefault(task["task_id"], task | {"document": document, "fatal_error": None})

    def pending(self):
        return [task for task in list(self.tasks.values()) if task["status"] in ("ACTIVE", "INACTIVE")]

    def about_task(self, task, action=None):
        if action == "event_list":
            return {
                "DATA": [
                    {"is_error": True, "description": "an error", "details": "Error (transfer)\nin data"}
                ]
            }
        if action == "cancel":
            if task in self.pending():
                task.update(status="FAILED", nice_status=None, fatal_error={"code": "CANCELED"})
            return {"code": "Canceled"}
        if task in self.pending()[:3]:
            self.advance(task)
        return {key: value for key, value in task.items() if key != "document"}

    def advance(self, task):
        """Like the service, it keeps a task active through a fault."""
        if self.task_fault:
            task.update(
                {"status": "INACTIVE"} if self.task_fault == "INACTIVE" else {"nice_status": self.task_fault}
            )
            return
        document = task["document"]
        for item in document["DATA"]:
            source, destination = (
                self.roots[document[f"{end}_endpoint"]] / re.sub("^/", "", item[f"{end}_path"])
                for end in ("source", "destination")
            )
            if not source.exists() or source.is_dir() != item["recursive"]:
                task.update(nice_status="FILE_NOT_FOUND")
                return
            destination.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if item["recursive"] else shutil.copyfile)(source, destination)
            owner = destination.parent.stat()  # A mapped collection acts as the local account.
            for path in (destination, *destination.rglob("*")):
                os.chown(path, owner.st_uid, owner.st_gid)
        task.update(status="SUCCEEDED", nice_status=None)

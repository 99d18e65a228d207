"""HTCondor's plugin protocol: `-infile` and `-outfile` in versions 2 and 4, and the old `SRC DEST`."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

from transfer_plugins import ads
from transfer_plugins.engine import Result, Run
from transfer_plugins.failures import Cause, TransferError, explain
from transfer_plugins.plugin import VERSION
from transfer_plugins.settings import Settings
from transfer_plugins.transfer import describe, transfer
from transfer_plugins.urls import Request, is_url


def run_command(plugin: str, words: list[str]) -> int:
    parser = _parser(plugin)
    arguments = parser.parse_args(words)
    if arguments.infile and arguments.outfile and not arguments.names:
        try:
            requests = _read_requests(arguments.infile, upload=arguments.upload)
        except (OSError, ValueError) as error:
            failure = TransferError(Cause.PARAMETER, f"cannot read {arguments.infile}: {error}")
            unknown = Request("", "", arguments.upload)
            return _report(
                [unknown], [Result(time.time(), time.time(), error=failure)], None, arguments.outfile
            )
    elif len(arguments.names) == 2 and sum(map(is_url, arguments.names)) == 1 and not arguments.infile:
        requests = [_by_hand(*arguments.names)]
    else:
        parser.error("give -classad, or -infile and -outfile, or a URL and a local name in either order")
    try:
        _refuse_root()
        run = Run(Settings(plugin, os.environ))
    except (TransferError, OSError) as error:
        refusal = Result(time.time(), time.time(), error=explain(error))
        return _report(requests, [refusal] * len(requests), None, arguments.outfile)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: run.stop())
    return _report(requests, transfer(plugin, requests, run), run, arguments.outfile)


def _parser(plugin: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"{plugin}_plugin", description="An HTCondor file-transfer plugin.")
    parser.add_argument("-classad", action="store_true", help="print the plugin's capabilities")
    parser.add_argument("-infile", type=Path, help="ClassAds that each have a Url and a LocalFileName")
    parser.add_argument("-outfile", type=Path, help="receives one ClassAd for each")
    parser.add_argument("-upload", action="store_true", help="send the files of -infile to their URLs")
    parser.add_argument("names", nargs="*", metavar="SRC DEST", help="a URL and a local name")
    return parser


def _read_requests(path: Path, *, upload: bool) -> list[Request]:
    # Version 4 begins with ads of job data, which have no Url.
    files = [ad for ad in ads.read_strings(path.read_bytes()) if "url" in ad or "localfilename" in ad]
    if not all(ad.get("url") and ad.get("localfilename") for ad in files):
        raise ValueError("each file needs a Url and a LocalFileName")
    return [Request(ad["url"], ad["localfilename"], upload) for ad in files]


def _by_hand(source: str, destination: str) -> Request:
    """As with `cp`, a file goes into a destination that is a directory, and through one that is a link."""
    if is_url(destination):
        into = destination.endswith("/") and not Path(source).is_dir()
        return Request(destination + Path(source).name * into, source, upload=True)
    if Path(destination).is_dir() or destination.endswith("/"):
        destination = str(Path(destination, source.partition("?")[0].rpartition("/")[2]))
    return Request(source, os.path.realpath(destination))


def _refuse_root() -> None:
    """A job chooses the plugin's paths and settings, so the plugin must have no more rights than the job."""
    job_ad = os.environ.get("_CONDOR_JOB_AD")
    if os.geteuid() == 0 and job_ad and Path(job_ad).parent.stat().st_uid != 0:
        raise TransferError(Cause.PARAMETER, "this plugin refuses RUN_FILETRANSFER_PLUGINS_WITH_ROOT")


def _report(requests: list[Request], results: list[Result], run: Run | None, outfile: Path | None) -> int:
    failures = [
        describe(request, result.error, run)
        for request, result in zip(requests, results, strict=True)
        if result.error
    ]
    for line in failures[:20]:
        print(line, file=sys.stderr)
    if outfile:
        # The starter has filled the file with spaces, so that there is room to report a full disk.
        # Failures come first, in case that room is all there is.
        pairs = sorted(zip(requests, results, strict=True), key=lambda pair: not pair[1].error)
        try:
            with os.fdopen(os.open(outfile, os.O_WRONLY | os.O_CREAT, 0o666), "w") as stream:
                reserved = os.fstat(stream.fileno()).st_size
                written = sum(stream.write(ads.unparse(_result_ad(*pair, run)) + "\n") for pair in pairs)
                stream.write(" " * (reserved - written))
        except OSError as error:
            print(f"cannot write {outfile}: {error.strerror}", file=sys.stderr)
            return 1
    return int(bool(failures))


def _result_ad(request: Request, result: Result, run: Run | None) -> dict[str, ads.Value]:
    ad: dict[str, ads.Value] = {
        "TransferSuccess": not result.error,
        "TransferUrl": request.url,
        "TransferFileName": request.local_name,
        "TransferProtocol": request.scheme if is_url(request.url) else "",
        "TransferType": "upload" if request.upload else "download",
        "TransferFileBytes": result.size,
        "TransferTotalBytes": result.size,
        "TransferStartTime": int(result.began),
        "TransferEndTime": int(result.ended),
    }
    if run and request in run.notes:
        ad["DeveloperData"] = run.notes[request]
    if error := result.error:
        ad["TransferError"] = describe(request, error, run)
        ad["TransferErrorData"] = [_error_ad(attempt, run) for attempt in (*error.earlier, error)]
    return ad


def _error_ad(error: TransferError, run: Run | None) -> dict[str, ads.Value]:
    cause = error.cause
    ad: dict[str, ads.Value] = {
        "ErrorType": cause.error_type,
        "ErrorCode": error.code,
        "ErrorString": run.without_secrets(str(error)) if run else str(error),
        "Retryable": int(error.wait) if cause.transient else -1,
    }
    if cause.failure_type:
        ad["FailureType"] = cause.failure_type
    match cause.error_type:
        case "Parameter":
            return ad | {"PluginVersion": VERSION, "PluginLaunched": True}
        case "Resolution":
            return ad | {"FailedName": error.server}
        case "Authorization":
            ad["ShouldRefresh"] = cause is Cause.UNAUTHENTICATED
    return ad | {"FailedServer": error.server}

"""One run of accounting: collect, publish, send."""

import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from vacuum.accounting.collect import GAP, SET_ASIDE, Collector
from vacuum.accounting.health import Health, save_health
from vacuum.accounting.history import rotations
from vacuum.accounting.jobs import Policy
from vacuum.accounting.ledger import Ledger, open_ledger
from vacuum.accounting.publish import Publisher, complete_series
from vacuum.accounting.records import family
from vacuum.accounting.spool import Spool, unsent
from vacuum.config.load import config_files, load_config, load_settings
from vacuum.errors import VacuumError

_SEND_SECONDS = 1800


class Places(Struct, frozen=True):
    state_dir: Path
    history: Path | None = None
    per_job_dir: Path | None = None
    spool: Path | None = None


class Report(Struct):
    ads_read: int = 0
    new_jobs: int = 0
    published_jobs: int = 0
    messages: int = 0
    warnings: list[str] = []
    faults: list[str] = []
    """What keeps work from reaching APEL. The run did all that it could in spite of them."""


def load_policy(config_path: Path | None) -> Policy:
    if not config_path and not config_files(None):
        return Policy(load_settings([]))
    config = load_config(config_path)
    if not config.machinetypes:  # An error in [settings] spoils every type. One in a type is not ours.
        config.checked()
    if config.settings.apel_ordinary_jobs and family(config.settings.apel_records) == "cloud":
        raise VacuumError("apel_ordinary_jobs cannot be combined with cloud records, which are for machines")
    types = config.machinetypes.values()
    return Policy(config.settings, {t.name: t.accounting_fqan for t in types if t.accounting_fqan})


class Run:
    """With `preview`, that is given the messages, and nothing is changed."""

    def __init__(
        self,
        places: Places,
        policy: Policy,
        *,
        preview: Callable[[str], object] | None = None,
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._places, self._policy, self._preview, self._progress = places, policy, preview, progress
        self._report = Report()

    def account(
        self, *, rescan: bool = False, unattended: bool = False, wrong_site: str | None = None
    ) -> Report:
        """An unattended run guesses no site name, and takes a history that is not there yet as empty."""
        places, report, began = self._places, self._report, time.time()
        if (
            places.history
            and not unattended
            and not places.history.exists()
            and not rotations(places.history)
        ):
            raise VacuumError(f"there is no history file {places.history}")
        if wrong_site and not self._policy.settings.gocdb_sitename:
            raise VacuumError("set gocdb_sitename to the right name first")
        with open_ledger(places.state_dir, is_dry=bool(self._preview)) as ledger:
            known = set(ledger.incidents(SET_ASIDE))
            collector = collect(ledger, places, self._policy, self._progress, rescan=rescan)
            report.ads_read, report.new_jobs = collector.ads, collector.added
            report.warnings += collector.warnings
            complete_series(ledger, self._policy.settings, wrong_site)
            self._publish(ledger, lambda publisher: publisher.publish(guess_site=not unattended))
            if report.published_jobs and not self._policy.settings.gocdb_sitename:
                report.warnings.append(
                    "gocdb_sitename is not set, so the site's name is taken from the space's"
                )

            gaps, set_aside = ledger.incidents(GAP), ledger.incidents(SET_ASIDE)
            report.warnings += [cause for cause in set_aside if cause not in known]
            report.faults += [f"{gap} (`vacuum apel check --acknowledge` silences this)" for gap in gaps]
            waiting, oldest = self._explain_waiting(ledger, unattended)
            if not ledger.is_dry:
                written = unsent(ledger)
                health = Health(
                    min(began, oldest or began, *written), waiting, len(written), len(gaps), len(set_aside)
                )
                save_health(places.state_dir, health)
        return report

    def republish(self, start: int, end: int) -> Report:
        with open_ledger(self._places.state_dir, is_dry=bool(self._preview), must_exist=True) as ledger:
            self._publish(ledger, lambda publisher: publisher.republish(start, end))
        return self._report

    def _publish(self, ledger: Ledger, action: Callable[[Publisher], None]) -> None:
        settings = self._policy.settings
        spool = Spool(
            self._places.spool or Path(settings.apel_spool or ledger.directory / "outgoing"), ledger
        )
        publisher = Publisher(ledger, settings.apel_records, self._preview or spool.add, self._progress)
        action(publisher)
        self._report.published_jobs, self._report.messages = publisher.jobs, publisher.messages
        if settings.apel_send_command and not ledger.is_dry and unsent(ledger):
            self._progress("sending")
            if cause := _send(settings.apel_send_command):
                self._report.faults.append(f"apel_send_command {cause}; the messages stay in the spool")

    def _explain_waiting(self, ledger: Ledger, unattended: bool) -> tuple[int, int | None]:
        """Gives the number of unpublished jobs, and the earliest end among them."""
        query = """SELECT count(*), min(end), sum(site = ''), sum(score = 0)
            FROM jobs JOIN series USING (series) WHERE sent_as IS NULL"""
        waiting, oldest, nameless, unscored = ledger.db.execute(query).fetchone()
        if nameless and unattended:
            self._report.faults.append(f"{nameless:,} jobs wait in the ledger until gocdb_sitename is set")
        if unscored:
            self._report.faults.append(
                f"{unscored:,} jobs wait in the ledger, as their nodes gave no benchmark: "
                "set hepscore23_per_processor or hs06_per_processor"
            )
        return waiting, oldest


def collect(
    ledger: Ledger, places: Places, policy: Policy, progress: Callable[[str], None], *, rescan: bool = False
) -> Collector:
    collector = Collector(ledger, policy, progress)
    if places.history:
        collector.read_history(places.history, rescan=rescan)
    if places.per_job_dir:
        collector.read_job_files(places.per_job_dir, rescan=rescan)
    return collector


def _send(command: str) -> str | None:
    """Gives the cause of a failure."""
    try:
        result = subprocess.run(
            shlex.split(command),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_SEND_SECONDS,
            check=False,
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return f"failed: {error}"
    last_line = result.stdout.decode(errors="replace").strip().rpartition("\n")[2][:200]
    return f"exited with {result.returncode}: {last_line}" if result.returncode else None

"""The order for a machine type's glide-ins, made on the submit host."""

from pathlib import Path

from vacuum.config.schema import MachineType
from vacuum.environments.builder import resolve
from vacuum.errors import VacuumError
from vacuum.files import read_bounded
from vacuum.glidein.order import Order
from vacuum.glidein.settings import collector_port, request_of
from vacuum.templates.tokens import read_idtokens

MAX_FILE_BYTES = 2**20


def order_for(machinetype: MachineType, cache: Path) -> bytes:
    pool, retire = machinetype.glidein_pool or "", machinetype.glidein_retire_seconds
    port = collector_port(pool) or 0
    return Order(
        role="htcondor-worker",
        address=pool,
        secret=read_idtokens(Path(machinetype.glidein_token_file or "")),
        environment=resolve(request_of(machinetype), cache / "environments"),
        isolated=machinetype.glidein_isolation,
        reach=((port, port),),
        check=_text(machinetype.glidein_check_file),
        condor_config=_text(machinetype.glidein_config_file),
        idle_seconds=machinetype.glidein_idle_seconds,
        retire_seconds=machinetype.max_wallclock_seconds // 4 if retire is None else retire,
    ).encoded()


def _text(path: str | None) -> bytes:
    """Neither a shell nor HTCondor reads Windows's line ends."""
    try:
        text = read_bounded(Path(path), MAX_FILE_BYTES).decode("utf-8-sig") if path else ""
    except UnicodeDecodeError:
        raise VacuumError(f"{path} is not UTF-8 text") from None
    return text.replace("\r\n", "\n").encode()

"""Why a guest has paused. KVM cannot be made to fail here, so libvirt's events are replayed."""

import threading
from types import SimpleNamespace

import libvirt
import pytest

from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError
from vacuum.machine.runtimes.vm.host import Host

PAUSED_DOMAIN = SimpleNamespace(state=lambda: [libvirt.VIR_DOMAIN_PAUSED])


@pytest.fixture
def paused(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    host = Host(SimpleNamespace(saved_state=None, boot_seconds=60, sign_of_life=__file__))
    tell(host, libvirt.VIR_DOMAIN_EVENT_SUSPENDED, libvirt.VIR_DOMAIN_EVENT_SUSPENDED_PAUSED)
    return host


def tell(host, event, detail):
    host._changed(None, None, event, detail, None)


def test_a_panic_that_is_reported_after_its_pause_is_the_experiments_fault(paused):
    crash = (paused, libvirt.VIR_DOMAIN_EVENT_STOPPED, libvirt.VIR_DOMAIN_EVENT_STOPPED_CRASHED)
    threading.Timer(0.2, tell, crash).start()
    with pytest.raises(ExperimentError, match="kernel panicked"):
        paused._watch(PAUSED_DOMAIN)


def test_a_pause_with_no_cause_is_the_nodes_fault(paused):
    with pytest.raises(VacuumError, match="QEMU has halted the guest"):
        paused._watch(PAUSED_DOMAIN)

"""What the policy is told of each way in which HTCondor can end a machine."""

import pytest

from vacuum.policy.runs import Run
from vacuum.pressure.machines import machines_from

SOURCE = {"ClusterId": 1, "ProcId": 0, "JobStatus": 2, "QDate": 1, "VacuumMachineType": "a"}
COPY = SOURCE | {"ClusterId": 2, "JobStatus": 1, "RoutedFromJobId": "1.0", "NumShadowStarts": 1}
KILLED = {"ChirpShutdownCode": 700, "ChirpShutdownMessage": "Killed"}
FORGOTTEN = {"JobStatus": 5, "HoldReason": "Cannot expand $$ expression (VacuumBin)."}
BROKEN = {"ChirpShutdownCode": 600, "ChirpShutdownMessage": "Broken"}


def vacated(code):
    return {"VacateReasonCode": code, "VacateReason": "why"}


def held(code):
    return {"JobStatus": 5, "HoldReasonCode": code, "HoldReason": "why"}


@pytest.mark.parametrize(
    ("source", "copy", "message", "blames_experiment"),
    [
        pytest.param({}, {}, "700 Lost: no cause given", False, id="schedd or shadow died"),
        pytest.param({}, vacated(1008), "700 Lost: why", False, id="starter died"),
        pytest.param({}, vacated(1012) | KILLED, "700 Lost: why", False, id="startd died"),
        pytest.param({}, vacated(1008) | BROKEN, "600 Broken", True, id="lost after it had failed"),
        pytest.param({}, vacated(1027), "100 Not started: why", False, id="claim refused"),
        pytest.param({}, vacated(1004) | KILLED, "100 Evicted: why", False, id="evicted hard"),
        pytest.param({}, vacated(1007), "500 Failed to start: why", True, id="starter cannot start it"),
        pytest.param({}, held(1), "100 Held: why", False, id="copy held by an admin"),
        pytest.param(held(1), {"JobStatus": 2}, "100 Held: why", False, id="source held by an admin"),
        pytest.param({}, held(1) | KILLED, "100 Held: why", False, id="held and then killed"),
        pytest.param({}, FORGOTTEN, "700 Lost: the schedd has forgotten its node", False, id="crash"),
        pytest.param({}, vacated(1), "100 Evicted: why", False, id="held and soon released"),
        pytest.param({}, held(13), "500 Held: why", True, id="held by a failed transfer"),
        pytest.param({}, {"JobStatus": 3} | KILLED, "100 Removed", False, id="removed and then killed"),
        pytest.param({}, {"JobStatus": 4} | KILLED, "700 Killed", True, id="killed with no request"),
    ],
)
def test_only_a_fault_that_may_come_again_is_an_error(source, copy, message, blames_experiment):
    (machine,) = machines_from([SOURCE | source, COPY | copy])
    run = Run(0, code_class=machine.outcome.code_class, is_dropped=machine.is_dropped)
    assert (str(machine.outcome), run.is_error) == (message, blames_experiment)

"""History files as the schedd writes them. The ads have the attributes, order and size of a real pool's."""

import calendar
import itertools
import time

MARCH = calendar.timegm((2026, 3, 1, 0, 0, 0))

_REQUIREMENTS = (
    '(MY.NumShadowStarts ?: 0) == 0 && stringListMember("singularity",TARGET.VacuumModels) && '
    'TARGET.UidDomain == "example.org" && TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory && '
    "TARGET.Disk >= RequestDisk"
)
_SPEC = '"/var/lib/htcondor-vacuum/pressure/private/types/atlas/machine.spec"'
_BOTH = (
    dict.fromkeys(
        """ProcId NumCkpts BytesSent ImageSize ExitStatus NumRestarts CurrentHosts NumCkpts_RAW ExitCode
        ExecutableSize NumSystemHolds JobNotification TotalSuspensions ExecutableSize_RAW LastSuspensionTime
        TransferInputSizeMB CommittedSuspensionTime CumulativeSuspensionTime CommittedTime CommittedSlotTime
        CumulativeSlotTime DiskUsage DiskUsage_RAW ImageSize_RAW Rank BytesRecvd JobPrio ResidentSetSize
        ResidentSetSize_RAW ScratchDirFileCount CpusUsage JobSubmitMethod""".split(),
        0,
    )
    | dict.fromkeys("MaxHosts MinHosts JobRunCount NumJobStarts NumShadowStarts TotalSubmitProcs".split(), 1)
    | dict.fromkeys("TransferIn TransferErr TransferOut ExitBySignal TransferExecutable".split(), "false")
    | dict.fromkeys("In Err Out".split(), '"/dev/null"')
    | dict.fromkeys("Arguments Environment TransferOutput SpooledOutputFiles".split(), '""')
    | {
        "Cmd": '"$$(VacuumBin)/vacuum-supervisor"',
        "PostCmd": '"$$(VacuumBin)/vacuum-exit-hook"',
        "Iwd": '"/var/lib/htcondor-vacuum/pressure/private/types/atlas"',
        "User": '"vacuum@example.org"',
        "Owner": '"vacuum"',
        "MyType": '"Job"',
        "TargetType": '"Machine"',
        "JobUniverse": 5,
        "JobStatus": 4,
        "LastJobStatus": 2,
        "RunAsOwner": "true",
        "RequestCpus": 1,
        "RequestDisk": 976562,
        "RequestMemory": 2048,
        "CpusProvisioned": 1,
        "DiskProvisioned": 976896,
        "MemoryProvisioned": 2048,
        "MemoryUsage": "((ResidentSetSize + 1023) / 1024)",
        "JobLeaseDuration": 2400,
        "JobMaxVacateTime": 60,
        "AllowedExecuteDuration": 87330,
        "JobBatchName": '"atlas"',
        "AccountingGroup": '"group_atlas.vacuum"',
        "CondorVersion": '"$CondorVersion: 25.14.1 2026-10-16 PackageID: 25.14.1+dfsg-1 $"',
        "SubmitVersion": '"$CondorVersion: 25.14.1 2026-09-24 BuildID: UW_Python_Wheel_Build $"',
        "EncryptInputFiles": '"machine.spec"',
        "ShouldTransferFiles": '"YES"',
        "WhenToTransferOutput": '"ON_EXIT"',
        "ShutdownCode": "ChirpShutdownCode ?: (ExitCode >= 1 && ExitCode <= 9 ? ExitCode * 100 : undefined)",
        "ShutdownMessage": "ChirpShutdownMessage",
        "ChirpShutdownCode": 200,
        "ChirpShutdownMessage": '"Intended work completed ok"',
        "ChirpTemplateHash": f'"{"7d" * 32}"',
        "ChirpImageDigest": f'"{"c3" * 32}"',
        "ChirpGuestMemoryMB": 1500,
        "VacuumMachineType": '"atlas"',
        "VacuumSpace": '"vac01.example.org"',
        "VacuumFQAN": '"/atlas/uk/Role=pilot/Capability=NULL"',
        "VacuumDigest": '"09bc9b44e1ea"',
        "VacuumInput": _SPEC,
        "VacuumRequirements": _REQUIREMENTS,
        "RemoteSysCpu": 0.0,
        "CumulativeRemoteSysCpu": 0.0,
    }
)
_COPY = (
    dict.fromkeys(
        """BlockReads BlockWrites PostExitCode BlockReadKbytes BlockWriteKbytes GPUsProvisioned OrigMaxHosts
        NumJobMatches RecentBlockReads RecentBlockWrites NumJobCompletions ActivationDuration
        InitialWaitDuration StatsLifetimeStarter RecentBlockReadKbytes RecentBlockWriteKbytes
        NumInputTransferStarts ActivationSetupDuration ActivationTeardownDuration RecentStatsLifetimeStarter
        ActivationExecutionDuration MachineAttrCpus0 MachineAttrSlotWeight0 Remote_JobUniverse""".split(),
        1,
    )
    | dict.fromkeys(
        """LastMatchTime LastRejMatchTime FirstJobMatchDate TransferInStarted TransferInFinished
        JobFinishedHookDone TransferOutFinished JobCurrentStartTransferInputDate
        JobCurrentFinishTransferInputDate JobCurrentStartTransferOutputDate
        JobCurrentFinishTransferOutputDate""".split(),
        MARCH,
    )
    | dict.fromkeys("LeaveJobInQueue PostExitBySignal ExecuteDirWasEncrypted".split(), "false")
    | {
        "RoutedBy": '"jobrouter"',
        "RouteName": '"Vacuum_atlas_0"',
        "HookKeyword": '"VACUUM"',
        "Requirements": _REQUIREMENTS,
        "TransferInput": _SPEC,
        "MATCH_VacuumBin": '"/opt/vacuum/bin"',
        "MATCH_EXP_Cmd": '"/opt/vacuum/bin/vacuum-supervisor"',
        "MATCH_EXP_PostCmd": '"/opt/vacuum/bin/vacuum-exit-hook"',
        "StartdPrincipal": '"execute-side@matchsession/192.0.2.1"',
        "LastPublicClaimId": '"<192.0.2.1:9618?addrs=192.0.2.1-9618&sock=startd_61_6b5d>#1772323200#5#..."',
        "LastRejMatchReason": '"PREEMPTION_REQUIREMENTS == False"',
        "TransferInputStats": "[ CedarSizeBytesTotal = 1276; CedarFilesCountTotal = 1 ]",
        "TransferInputFileCounts": "[ CEDAR = 1 ]",
        "JobCurrentReconnectAttempt": "undefined",
        "LastRemoteHost": '"slot1_3@node1.example.org"',
        "MachineAttrApelSpecs0": "[ HEPSPEC = 10; HEPscore23 = 12.5 ]",
    }
)


def job_id(cluster):
    return f"submit.example.org#{cluster}.0#{MARCH}"


def copy(number, end=MARCH + 86400, wall=600, cpu=500, **changes):
    """The routed copy of machine `number`. A change to None takes the attribute away."""
    own = {
        "RoutedFromJobId": f'"{number + 10**7}.0"',
        "CumulativeRemoteUserCpu": float(cpu),
        "LastJobLeaseRenewal": end,
    }
    return _BOTH | _COPY | _run(number, number, end, wall, cpu) | own | changes


def source(number, end=MARCH + 86400, wall=600, cpu=500, **changes):
    own = {
        "RoutedToJobId": f'"{number}.0"',
        "Requirements": "false",
        "Managed": '"ScheddDone"',
        "CumulativeRemoteUserCpu": 0.0,
        "LeaveJobInQueue": "time() - EnteredCurrentStatus < (VacuumCounted is true ? 60 : 86400)",
    }
    return _BOTH | _run(number + 10**7, number, end, wall, cpu) | own | changes


def ordinary(number, **changes):
    """A user's job."""
    ours = dict.fromkeys(name for name in copy(0) if name.startswith(("Vacuum", "Chirp", "Route")))
    return copy(number, **ours | {"Owner": '"alice"', "AccountingGroup": None} | changes)


def _run(cluster, number, end, wall, cpu):
    return {
        "ClusterId": cluster,
        "GlobalJobId": f'"{job_id(cluster)}"',
        "ChirpMachineUUID": f'"00000000-0000-4000-8000-{number:012}"',
        **dict.fromkeys(
            "QDate JobStartDate JobCurrentStartDate JobCurrentStartExecutingDate".split(), end - wall
        ),
        **dict.fromkeys(("CompletionDate", "EnteredCurrentStatus"), end),
        **dict.fromkeys(("RemoteWallClockTime", "LastRemoteWallClockTime"), float(wall)),
        **dict.fromkeys(("RemoteUserCpu", "ChirpGuestCpuSeconds"), float(cpu)),
    }


def ad_text(ad):
    names = sorted((name for name in ad if ad[name] is not None), key=lambda name: (len(name), name.lower()))
    return "".join(f"{name} = {ad[name]}\n" for name in names).encode(errors="surrogateescape")


def banner(ad, offset):
    ids = f"ClusterId = {ad['ClusterId']} ProcId = 0 Owner = {ad['Owner']}"
    dates = f"CompletionDate = {ad['CompletionDate']} CurrentTime = {MARCH}"
    return f"*** Offset = {offset} {ids} {dates}\n".encode()


class History:
    def __init__(self, path):
        self.path = path
        self._clock = itertools.count(MARCH)
        path.touch()

    def entry(self, ad):
        """What the schedd would append now."""
        return ad_text(ad) + banner(ad, self.path.read_bytes().rfind(b"\n", 0, -1) + 1)

    def write(self, content):
        with self.path.open("ab") as stream:
            stream.write(content)

    def append(self, *ads):
        for ad in ads:
            self.write(self.entry(ad))

    def rotate(self):
        stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(next(self._clock)))
        rotated = self.path.rename(self.path.with_name(f"{self.path.name}.{stamp}"))
        self.path.touch()
        return rotated

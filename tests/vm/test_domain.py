from xml.etree import ElementTree

from hypothesis import given
from hypothesis import strategies as st

from vacuum.machine.guest.identity import Identity
from vacuum.machine.runtimes.vm.domain import domain_xml
from vacuum.machine.runtimes.vm.plan import Disk, Plan, Source

PIECES = st.sampled_from(["<", ">", "&", "&amp;", '"', "'", "]]>", "/>", "<disk>", " ", "é", "a"])


@given(st.lists(PIECES, min_size=1).map("".join))
def test_a_path_stays_text_in_the_domains_xml(path):
    plan = Plan(
        identity=Identity("0", "guest", "a", "", b""),
        accelerator="tcg",
        processors=1,
        memory_mb=64,
        disks=[Disk("vda", Source(path))],
        console=path,
        directories={},
        resolver="",
        boot_seconds=1,
        verdict="",
    )
    domain = ElementTree.fromstring(domain_xml(plan, "qemu"))
    assert [source.get("file") for source in domain.iterfind(".//disk/source")] == [path]

import socket

from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import vacuum
from tests.support.web import WebServer
from vacuum import __version__
from vacuum.templates.fill import fill


@given(st.binary(), st.binary(), st.binary())
def test_every_other_byte_is_untouched(before, value, after):
    assert fill(before + b"##user_data_space##" + after, {"space": value}) == before + value + after


def test_markers_without_a_value_vanish_and_other_markers_stay():
    template = b"[##user_data_option_a,b##] ##HOSTNAME## ##user_data_UUID## [##user_data_option_x##]"
    assert (
        fill(template, {"option_x": b"a##user_data_space##b", "space": b"s"})
        == b"[] ##HOSTNAME## ##user_data_UUID## [ab]"
    )


def test_render_fills_in_all_of_vacs_names(tmp_path):
    (tmp_path / "key.pem").write_bytes(b"\xff\\1 key")
    with WebServer() as server:
        expected = {
            "url": f"{server.url}/u",
            "site": "SITE",
            "space": "vac.example.org",
            "machinetype": "atlas",
            "vmtype": "atlas",
            "manager_version": f"HTCondor-Vacuum {__version__}",
            "vmlm_version": f"HTCondor-Vacuum {__version__}",
            "manager_hostname": socket.gethostname(),
            "vmlm_hostname": socket.gethostname(),
            "machinefeatures_url": "http://169.254.169.253/machinefeatures",
            "jobfeatures_url": "http://169.254.169.253/jobfeatures",
            "joboutputs_url": "http://169.254.169.253/joboutputs",
            "root_image_url": "https://example.org/cernvm3.iso",
            "option_queue": "$(QUEUE) 'é'",
            "option_key": "\udcff\\1 key",
            "file_key": "\udcff\\1 key",
        }
        names = [*expected, "uuid", "machine_hostname", "vm_hostname"]
        server.pages["/u"] = (200, {}, "\r\n".join(f"##user_data_{name}##" for name in names).encode())
        (tmp_path / "a.conf").write_text(f"""[settings]
vac_space = vac.example.org
gocdb_sitename = SITE
[vmtype atlas]
root_image = https://example.org/cernvm3.iso
user_data = {server.url}/u
user_data_option_queue = $(QUEUE) 'é'
user_data_file_key = key.pem
""")
        output = vacuum("render", "atlas", "--config", tmp_path, text=False).stdout
    *values, uuid, hostname, old_hostname = output.decode(errors="surrogateescape").split("\r\n")
    assert values == list(expected.values())
    assert len(uuid) == 36
    assert hostname == old_hostname == f"atlas-{uuid[:8]}"


def test_an_unreadable_key_file_is_an_error_even_if_unused(tmp_path):
    (tmp_path / "a.conf").write_text("[vmtype a]\nroot_image = /i\nuser_data_file_key = /missing.pem")
    result = vacuum("render", "a", "--config", tmp_path, check=False)
    assert (result.returncode, result.stderr) == (
        1,
        "Error: cannot read /missing.pem: No such file or directory\n",
    )

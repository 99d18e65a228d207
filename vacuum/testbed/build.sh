# One build step, named by $1. Runs in the root filesystem with the host's network.
export PATH=/opt/vacuum/bin:/usr/sbin:/usr/bin HOME=/root TMPDIR=/tmp LC_ALL=C.UTF-8
export SSL_CERT_FILE=/etc/host-ca.pem PIP_CERT=/etc/host-ca.pem DEBIAN_FRONTEND=noninteractive
unset SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_FIND_LINKS PYTHONPATH VIRTUAL_ENV
step=$1
shift
case $step in
debian)
    dpkg --configure -a
    apt-get update
    apt-get install --yes --no-install-recommends "$@"
    apt-get clean
    ;;
python)
    if [ ! -x /opt/vacuum/bin/uv ] || [ ! -x /opt/vacuum/bin/python3.15 ]; then
        python3.15 -m venv --clear /opt/vacuum
        pip install --no-cache-dir uv
    fi
    printf '%s' "$1" >/tmp/constraints.txt
    shift
    uv pip install --python /opt/vacuum --no-cache --compile-bytecode -c /tmp/constraints.txt py-rattler "$@"
    ;;
guests)
    # A small archive, from which the tests build their guests with no network.
    rm -rf /opt/guest-packages
    mkdir -p /opt/guest-packages/partial
    cd /opt/guest-packages
    apt-get update
    apt-get -o Dir::State::status=/dev/null -o Dir::Cache::archives="$PWD" -o Dir::Cache::pkgcache= \
        install --download-only --yes --no-install-recommends "$@"
    apt-ftparchive packages . >Packages
    apt-ftparchive -o APT::FTPArchive::Release::Codename=forky release . >/tmp/Release
    mv /tmp/Release .
    ;;
conda)
    # A channel with these packages and all that they need, since the tests have no network.
    python - "$@" <<'END'
import asyncio, json, os, pathlib, shutil, sys, urllib.request, rattler
from concurrent.futures import ThreadPoolExecutor

channel = pathlib.Path("/opt/conda-channel", sys.argv[1])
oldest = rattler.VirtualPackage.detect(rattler.VirtualPackageOverrides(libc=rattler.Override.string("2.28")))
records = asyncio.run(rattler.solve(["conda-forge"], sys.argv[2:], virtual_packages=oldest))
shutil.rmtree(channel, ignore_errors=True)
for subdir in ("noarch", str(rattler.Subdir.current())):
    index = {"info": {"subdir": subdir}, "packages": {}, "packages.conda": {}}
    for record in records:
        if record.subdir == subdir:
            kind = "packages.conda" if record.file_name.endswith(".conda") else "packages"
            index[kind][record.file_name] = json.loads(record.to_json())
    (channel / subdir).mkdir(parents=True)
    (channel / subdir / "repodata.json").write_text(json.dumps(index))
with ThreadPoolExecutor(8) as pool:
    list(pool.map(lambda r: urllib.request.urlretrieve(r.url, channel / r.subdir / r.file_name), records))
os._exit(0)
END
    ;;
apptainer)
    # Debian has no Apptainer in this release.
    python - <<'END'
import asyncio, os, rattler

async def install():
    records = await rattler.solve(["conda-forge"], ["apptainer"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, "/opt/apptainer", show_progress=False)

asyncio.run(install())
os._exit(0)  # Its threads can crash the interpreter's shutdown.
END
    rm -f /usr/local/bin/apptainer
    printf '#!/bin/sh\nPATH=$PATH:/opt/apptainer/bin exec /opt/apptainer/bin/apptainer "$@"\n' >/usr/local/bin/apptainer
    chmod +x /usr/local/bin/apptainer
    ;;
esac

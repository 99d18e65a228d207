# Makes a minimal Debian "forky" in $1, the first release with HTCondor 25. Installs nothing on the host.
rootfs=$1
work=$rootfs.draft
[ ! -d "$rootfs" ] || exit 0
rm -rf "$work"
mkdir -p "$work/lists/partial"
cd "$work"

mirror=
if command -v apt-get >/dev/null; then
    apt="apt-get -o Dir::State::Lists=$work/lists -o Dir::Cache=$work -o APT::Sandbox::User=root"
    $apt update || true  # One dead third-party source must not matter.
    mirror=$($apt indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    $apt download debootstrap
    dpkg-deb -x debootstrap_*.deb .
    export DEBOOTSTRAP_DIR="$work/usr/share/debootstrap" PATH="$work/usr/sbin:$PATH"
fi

# Older versions of debootstrap have no script named forky, and sid's is the same.
debootstrap --variant=minbase forky "$work/root" "$mirror" "${DEBOOTSTRAP_DIR:-/usr/share/debootstrap}/scripts/sid"

# The host's proxy and its view of a mirror's expiry date apply here too.
if command -v apt-config >/dev/null; then
    apt-config dump | grep -E '^Acquire::(https?::|Check-)' >root/etc/apt/apt.conf.d/90host || true
fi
echo 'Acquire::https::CaInfo "/etc/host-ca.pem";' >root/etc/apt/apt.conf.d/91authorities
printf '#!/bin/sh\nexit 101\n' >root/usr/sbin/policy-rc.d
chmod +x root/usr/sbin/policy-rc.d
printf 'force-unsafe-io\npath-exclude=/usr/share/doc/*\npath-exclude=/usr/share/man/*/*\n' >root/etc/dpkg/dpkg.cfg.d/lean
mv root "$rootfs"
rm -rf "$work"

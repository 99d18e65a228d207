# Makes apt in the root filesystem $1 take HTCondor from Debian 13, "trixie", with the `python3` and the
# libraries that it depends on. The rest stays forky's, since trixie has no Python 3.15.
cd "$1/etc/apt"
sed 's/ forky / trixie /' sources.list >sources.list.d/trixie.list
cat >preferences.d/condor <<'END'
Explanation: Python 3.15 cannot run the pip of trixie.
Package: python3-pip-whl
Pin: release n=forky
Pin-Priority: 1001

Package: src:condor src:python3-defaults python3-*
Pin: release n=trixie
Pin-Priority: 1001
END

# The `htcondor` library refuses 23.9's file-system authentication, which has no channel binding.
# The file has the name of forky's, which the tests copy to other hosts.
mkdir -p ../condor/config.d
cat >../condor/config.d/00-security <<'END'
use security:recommended_v9_0
SEC_FS_ENFORCE_CHANNEL_BINDING = false
END

"""HTCondor file-transfer plugins."""

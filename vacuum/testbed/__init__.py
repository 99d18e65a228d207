"""A throwaway machine with a real HTCondor pool, for the demo, the tests and `scripts/testbed`.

`launch`, `rootfs` and `project` run on the host with the standard library alone, since nothing is
installed there. `inside` and `pool` run in the testbed.
"""

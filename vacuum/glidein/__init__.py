"""The ready-made payload: a machine that joins an experiment's pool, or is a part of a virtual cluster.

`settings` and `ordering` run on the submit host, `confine` in the supervisor, and the rest in the guest.
"""

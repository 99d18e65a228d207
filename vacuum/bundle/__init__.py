"""This installation as one relocatable directory, with its own Python, HTCondor and C library."""

NAME = "htcondor-vacuum"

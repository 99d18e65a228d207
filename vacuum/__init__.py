"""The vacuum model on HTCondor."""

__version__ = "0.2.0"

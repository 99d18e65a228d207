"""The vacuum model on HTCondor."""

__version__ = "0.1.0"

"""APEL accounting: from HTCondor's history, through a ledger, into SSM's spool."""

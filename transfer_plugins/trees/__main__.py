"""`parrot_exec`, for a caller that knows its Python and not where the scripts are."""

from transfer_plugins.trees.command import main

raise SystemExit(main())

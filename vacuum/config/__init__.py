"""The site's configuration, in Vac's format."""

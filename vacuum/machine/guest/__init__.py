"""What a virtual machine expects to find: metadata, features, context CDs and the site's syslog."""

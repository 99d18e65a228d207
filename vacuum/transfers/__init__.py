"""What machines get through the file-transfer plugins. A supervisor imports only this file and `trees`."""

import re


def is_plugin_url(text: str) -> bool:
    return bool(
        re.match(r"parrot://(https?|grow|chirp|cvmfs)/[^/]+/.|(globus|globusonline|gsiftp)://.", text)
    )

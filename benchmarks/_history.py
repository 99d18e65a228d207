"""A long history of routed machines, written quickly."""

import time

from tests.accounting.histories import MARCH, ad_text, banner, copy, source

NUMBER, END, NODE = 7_654_321, MARCH + 1_111_111, "nodeNNN"


def write_history(live, ads, rotate_at=None):
    """Fills in two templates, since building each ad afresh would take longer than the measurements."""
    pair = copy(NUMBER, END, LastRemoteHost=f'"slot1_3@{NODE}.example.org"'), source(NUMBER, END)
    templates = [
        (ad_text(ad) + banner(ad, "OFFSET"))
        .replace(b"%", b"%%")
        .replace(b"OFFSET", b"%(offset)d")
        .replace(b"%d" % NUMBER, b"%(number)07d")
        .replace(b"%d" % END, b"%(end)d")
        .replace(b"%d" % (END - 600), b"%(start)d")
        .replace(NODE.encode(), b"node%(node)d")
        for ad in pair
    ]
    live.parent.mkdir()
    stream, size, offset = live.open("wb"), 0, 0
    for index in range(ads):
        if rotate_at and size > rotate_at:
            stream.close()
            live.rename(f"{live}.{time.strftime('%Y%m%dT%H%M%S', time.gmtime(MARCH + index))}")
            stream, size, offset = live.open("wb"), 0, 0
        number, end = 10**6 + index // 2, MARCH + index
        values = {
            b"number": number,
            b"end": end,
            b"start": end - 600,
            b"node": number % 500,
            b"offset": offset,
        }
        entry = templates[index % 2] % values
        offset = size + entry.rindex(b"*** ")
        size += stream.write(entry)
    stream.close()

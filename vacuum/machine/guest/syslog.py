"""Make a VM log to the site's central syslog before anything of the experiment's runs.

The set-up goes into the user data itself. cloud-init's vendor data would leave that untouched, but it runs
after the experiment's boot hooks, the experiment can switch it off, and CernVM has none.
"""

import base64
import email.parser
import hashlib
import re
import zlib
from collections.abc import Sequence

_MAX_UNPACKED_BYTES = 2**24
_SHELL = re.compile(rb"#![ \t]*(?:\S*/(?:env|busybox)[ \t]+)?(?:\S*/)?(?:ba|da|a|k|z)?sh(?:[ \t][^\n]*)?\n")

# A boot hook runs before rsyslog may start, so that waiting for a start would hang the boot.
_SET_UP = """(PATH=$PATH:/usr/sbin:/sbin:/usr/bin:/bin;
    if command -v rsyslogd; then
        f=/etc/rsyslog.conf;
        if grep -qs '^[^#]*/etc/rsyslog[.]d/' $f; then f=/etc/rsyslog.d/00-vacuum.conf; fi;
        grep -qsF -- '{first}' $f || printf '\\n*.* %s\\n' {loggers} >>$f;
        if [ -d /run/systemd/system ]; then systemctl try-restart rsyslog; else service rsyslog restart; fi;
    else
        killall syslogd; busybox syslogd -L {udp};
    fi) </dev/null >/dev/null 2>&1 || true"""


def with_central_syslog(user_data: bytes, loggers: Sequence[str]) -> bytes:
    """`loggers` are in rsyslog's notation, which the config has checked. The template only gains lines."""
    if not loggers:
        return user_data
    command, user_data = _command(loggers), _unpacked(user_data)
    if shell := _SHELL.match(user_data):
        return shell[0] + command + user_data[shell.end() :]
    if not user_data.strip() or user_data.lstrip().startswith(b"["):  # Only amiconfig's blocks, if anything.
        return b"#!/bin/sh\n" + command + b"exit\n" + user_data
    hook = b"Content-Type: text/cloud-boothook\nMIME-Version: 1.0\n\n#cloud-boothook\n#!/bin/sh\n" + command
    headers = email.parser.BytesHeaderParser().parsebytes(user_data)
    if boundary := headers.get_boundary():
        delimiter = rb"^--%b[ \t]*\r?\n" % re.escape(boundary.encode(errors="replace"))
        if first := re.search(delimiter, user_data, re.MULTILINE):
            return user_data[: first.end()] + hook + b"\n" + user_data[first.start() :]
    is_mime = "MIME-Version" in headers
    return _multipart(hook, user_data if is_mime else _as_part(user_data))


def _command(loggers: Sequence[str]) -> bytes:
    """One line. BusyBox, for guests that have no rsyslog, speaks only UDP."""
    text = _SET_UP.format(
        first=f"*.* {loggers[0]}",
        loggers=" ".join(f"'{logger}'" for logger in loggers),
        udp=" ".join(f"-R '{logger.lstrip('@')}'" for logger in loggers),
    )
    return " ".join(text.split()).encode() + b"\n"


def _unpacked(user_data: bytes) -> bytes:
    """cloud-init does not look for further parts inside a compressed one."""
    unpacker = zlib.decompressobj(zlib.MAX_WBITS + 16)
    try:
        unpacked = unpacker.decompress(user_data, _MAX_UNPACKED_BYTES)
    except zlib.error:
        return user_data
    return unpacked if unpacker.eof and not unpacker.unused_data else user_data


def _as_part(content: bytes) -> bytes:
    """cloud-init tells the kind of a plain part from its first line, as it does for the whole user data."""
    if content.isascii():  # Left readable for CernVM's boot loader, which searches the text for its block.
        return b"Content-Type: text/plain\n\n" + content
    kind = b"application/gzip" if content.startswith(b"\x1f\x8b") else b'text/plain; charset="utf-8"'
    return b"Content-Type: %b\nContent-Transfer-Encoding: base64\n\n%b" % (kind, base64.encodebytes(content))


def _multipart(*parts: bytes) -> bytes:
    boundary = hashlib.sha256(b"".join(parts)).hexdigest()[:40].encode()
    head = b'Content-Type: multipart/mixed; boundary="%b"\nMIME-Version: 1.0\n' % boundary
    return head + b"".join(b"\n--%b\n%b" % (boundary, part) for part in parts) + b"\n--%b--\n" % boundary

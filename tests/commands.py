"""Runs a command in this process, which is far quicker than starting one."""

import contextlib
import io
import json
import os
import shlex
import sys
from pathlib import Path
from unittest.mock import patch

from streamppm.cli.app import main

FIXTURES = Path(__file__).parent / "fixtures"


def outcome(command):
    """The exit status and what went to stdout, parsed if it is JSON."""
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with (
        patch.object(sys, "argv", ["streamppm", *shlex.split(command)]),
        patch("signal.signal"),
        patch("gc.freeze"),
        patch("gc.set_threshold"),
        patch.dict(os.environ),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    text = out.buffer.getvalue().decode()
    return {
        "command": command,
        "status": status,
        "out": json.loads(text) if text[:1] == "{" else text,
    }

"""A helper that runs a shell script in a new Linux namespace."""

import shutil
import subprocess

import pytest


def run_unshared(namespace, script, *arguments, **options):
    """Return the completed `script`, run in a new `namespace`. Skip if none can be created."""
    unshare = ["unshare", "--map-root-user", f"--{namespace}"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip(f"needs an unprivileged {namespace} namespace")
    command = [*unshare, "sh", "-ec", script, "sh", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)

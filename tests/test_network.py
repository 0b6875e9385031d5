"""Only a model download opens a connection, as traced in a loopback-only network namespace."""

import os
import re
import shutil
import sys

import pytest

from camtrap_al.domain.embedding import DINOV2_SMALL
from camtrap_al.embedding.downloads import HUB_FILE, PUBLISHED_WEIGHTS, fetch_published_weights
from tests.conftest import REPOSITORY_ROOT, SAMPLE_DIRECTORY
from tests.namespaces import run_unshared

HUB_PORT = 8123
SCRIPT = f"""
ip link set lo up
"$1" -m http.server {HUB_PORT} --bind 127.0.0.1 --directory hub 2>hub.log >/dev/null &
trap "kill $!" EXIT
until ss -ltn | grep -q :{HUB_PORT}; do sleep 0.1; done
strace -f --seccomp-bpf -qq -e trace=connect,sendto,sendmsg,sendmmsg -o trace.log sh -ec '
    "$0" -m camtrap_al init photos --speed fast
    "$0" -m camtrap_al suggest --finish --out sheet.csv
    "$0" -m sample_data.answer sheet.csv
    "$0" -m camtrap_al label sheet.csv
    "$0" -m camtrap_al export
    "$0" -m camtrap_al report
    "$0" -m tests.test_network
' "$1"
"""


def run_onnx_runtime():
    """Load ONNX Runtime and sleep for longer than its telemetry uploader's initial delay."""
    import time

    from camtrap_al.media.ocr import _load_engine

    _load_engine(for_detection=True)
    time.sleep(10)


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("strace", "ip"))), reason="needs strace, iproute2")
def test_only_model_download_connects_and_no_device_id_is_stored(tmp_path):
    weights_path = (
        f"timm/{DINOV2_SMALL}/resolve/{PUBLISHED_WEIGHTS[DINOV2_SMALL].revision}/{HUB_FILE}"
    )
    (tmp_path / "hub" / weights_path).parent.mkdir(parents=True)
    (tmp_path / "hub" / weights_path).symlink_to(fetch_published_weights(DINOV2_SMALL))
    camera_directory = min((SAMPLE_DIRECTORY / "photos").iterdir())
    shutil.copytree(camera_directory, tmp_path / "photos" / camera_directory.name)
    home = tmp_path / "home"
    home.mkdir()
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(REPOSITORY_ROOT),
        "HOME": str(home),
        "HF_ENDPOINT": f"http://127.0.0.1:{HUB_PORT}",
    }
    process = run_unshared("net", SCRIPT, sys.executable, cwd=tmp_path, env=environment)
    assert process.returncode == 0, process.stderr

    trace = (tmp_path / "trace.log").read_text()
    assert set(re.findall(r"sin6?_port=htons\((\d+)\)", trace)) == {str(HUB_PORT)}
    requests = re.findall(r'"[A-Z]+ /(\S*)', (tmp_path / "hub.log").read_text())
    assert requests == [weights_path]
    assert {path.name for path in home.glob(".cache/*")} <= {"huggingface", "matplotlib"}


if __name__ == "__main__":
    from camtrap_al.worker import WorkerProcess

    worker = WorkerProcess("The worker stopped.")
    worker.submit(run_onnx_runtime).result()
    worker.close()

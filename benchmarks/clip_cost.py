"""Measure the time and memory to embed a 15-second clip, against ten of its frames as stills.

python -m benchmarks.clip_cost
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import torch

from benchmarks.cards import IMAGE_SIZE
from benchmarks.datasets import DATA_DIRECTORY
from benchmarks.program import measure_process
from camtrap_al.domain.embedding import Speed
from camtrap_al.domain.embedding_tasks import EmbeddingTask
from camtrap_al.embedding.backbone import build_embedding_config
from camtrap_al.embedding.burst_embedder import BurstEmbedder
from camtrap_al.embedding.decoding import Decoder
from camtrap_al.media.info_bar import read_bar_timestamps
from camtrap_al.media.video import open_clip, read_frames
from tests.media.clips import write_clip

REAL_CLIPS = ("bushnell/06260042.AVI", "bushnell/06260048.AVI", "zamba/ACP0006s6f-small-cat.mp4")
STILL_COUNT, FRAME_RATE = 10, 30
CLIPS_PER_CAMERA = 10  # which share one search for the info bar


def write_full_hd_clip(source: Path, directory: Path) -> Path:
    """Write one second of `source` at 1080p, as one I-frame and 29 others, and return its path."""
    images = [image.resize((1920, 1080)) for image in read_frames(source, range(FRAME_RATE))]
    return write_clip(directory / "second.mp4", images, rate=FRAME_RATE, preset="veryfast", bf="0")


def write_looped_clip(source_clip: Path, seconds: int) -> Path:
    """Write the one-second `source_clip` repeated for `seconds`, and return the new path."""
    file = source_clip.with_name(f"1080p-{seconds}s.mp4")
    with av.open(str(file), "w") as target:
        for repetition in range(seconds):
            with av.open(str(source_clip)) as source:
                video = source.streams.video[0]
                stream = target.streams[0] if repetition else target.add_stream_from_template(video)
                for packet in filter(lambda packet: packet.size, source.demux(video)):
                    packet.pts = packet.dts = packet.pts + round(repetition / video.time_base)
                    packet.stream = stream
                    target.mux(packet)
    return file


def extract_stills(file: Path, directory: Path) -> list[Path]:
    """Write `STILL_COUNT` evenly spaced frames of `file` to `directory`, and return their paths."""
    with open_clip(file) as clip:
        numbers = np.linspace(0, clip.frame_count - 1, STILL_COUNT).astype(int).tolist()
    files = [directory / f"{number}.JPG" for number in numbers]
    for image, target in zip(read_frames(file, numbers), files, strict=True):
        image.resize(IMAGE_SIZE).save(target, quality=85)
    return files


def measure_cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Return the CPU seconds of calling `function` with `arguments`."""
    start_time = time.process_time()
    function(*arguments)
    return time.process_time() - start_time


def measure_sampling_memory(file: Path) -> float:
    """Return the peak memory in MB of sampling `file` in a subprocess, excluding imports."""
    import_code = "from camtrap_al.media.video_sampling import Path, sample_clip"
    peak_code = "print(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])"
    sample_code = f"sample_clip(Path({str(file)!r}), min_side=448)"
    before, after = measure_process(
        sys.executable, "-c", f"{import_code}; {peak_code}; {sample_code}; {peak_code}"
    ).stdout.split()
    return (int(after) - int(before)) / 1024


def main() -> None:
    """Print the timing table and the memory figures."""
    torch.set_num_threads(1)
    speeds = (Speed.BALANCED, Speed.FAST)
    embedders = [
        BurstEmbedder(build_embedding_config(None, speed), torch.device("cpu")) for speed in speeds
    ]

    def embed_burst(embedder: BurstEmbedder, burst: list[Path]) -> None:
        embedder.embed_bursts([[EmbeddingTask(*pair) for pair in enumerate(burst)]], Decoder())

    with TemporaryDirectory() as temporary_directory:
        directory, files = (
            Path(temporary_directory),
            [DATA_DIRECTORY / "videos" / name for name in REAL_CLIPS],
        )
        source_clip = write_full_hd_clip(files[0], directory)
        for embedder in embedders:  # the first use of each network is slow
            embed_burst(embedder, files[:1])
        read_bar_timestamps(files[:1])
        print("| Clip | Info bar | Clip | Ten photos | Clip, fast | Ten photos, fast |")
        for file in (*files, write_looped_clip(source_clip, 15)):
            costs = [
                measure_cpu_seconds(read_bar_timestamps, [file] * CLIPS_PER_CAMERA)
                / CLIPS_PER_CAMERA
            ]
            bursts = [file], extract_stills(file, directory)
            costs += [
                measure_cpu_seconds(embed_burst, embedder, burst)
                for embedder in embedders
                for burst in bursts
            ]
            print(f"| {file.name} | {' | '.join(f'{cost:.2f}' for cost in costs)} |", flush=True)
        for seconds in (15, 600):
            megabytes = measure_sampling_memory(write_looped_clip(source_clip, seconds))
            print(f"Sampling {seconds} s of 1080p takes {megabytes:.0f} MB")


if __name__ == "__main__":
    main()

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from helpers import render_in_browser

from blurseg.errors import InputError
from blurseg.io.outputs import has_signature
from blurseg.io.video import is_video, open_video_reader, open_video_writer

SOURCE = "-f lavfi -i testsrc2=s=96x64:r=10:d=3"
LONGER_AUDIO = "-f lavfi -i sine=d=5"
VARIABLE_RATE = r"-vf select=lt(n\,5)+not(mod(n\,6)) -fps_mode vfr"
CONTAINERS = ["mp4", "mkv", "webm", "avi", "flv", "wmv", "ts", "m2ts"]


@pytest.fixture(autouse=True)
def working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def run_ffmpeg(arguments, name):
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    subprocess.run(["ffmpeg", "-v", "error", *arguments.split(), name], check=True, stdin=subprocess.DEVNULL)
    return Path(name)


def read_video(path, every=1):
    with open_video_reader(Path(path)) as reader:
        return reader, list(reader.read_frames(every))


def transcode_video(path, every=1):
    with open_video_reader(path) as reader, open_video_writer(Path("a.overlay.mp4"), reader) as writer:
        for frame in reader.read_frames(every):
            writer.write_frame(frame.image, frame.time)
    return Path("a.overlay.mp4")


def compute_mean_error(actual, expected):
    return np.abs(actual.astype(int) - expected).mean()


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_longer_audio_is_intact_and_truncation_is_reported(suffix):
    path = run_ffmpeg(f"{SOURCE} {LONGER_AUDIO} -movflags faststart -deadline realtime", f"a.{suffix}")
    reader, frames = read_video(path)
    assert is_video(path)
    assert (reader.error_message, [frame.number for frame in frames]) == (None, list(range(30)))
    np.testing.assert_allclose(np.diff([frame.time for frame in frames[1:]]), 0.1, atol=1e-3)

    contents = path.read_bytes()
    path.write_bytes(contents[: len(contents) * 4 // 10])
    reader, frames = read_video(path)
    assert 3 <= len(frames) < 30
    assert f"truncated: it stops at frame {len(frames)} " in reader.error_message


def test_clip_trimmed_by_edit_list_is_intact():
    _, all_frames = read_video(run_ffmpeg(f"{SOURCE} -g 100", "whole.mp4"))
    reader, frames = read_video(run_ffmpeg("-ss 2 -i whole.mp4 -c copy", "trimmed.mp4"))
    assert (reader.error_message, len(frames), frames[0].time, reader.end_time) == (None, 10, 0, pytest.approx(1))
    np.testing.assert_array_equal(frames[0].image, all_frames[20].image)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_variable_frame_rate_keeps_timestamps(suffix):
    reader, frames = read_video(run_ffmpeg(f"{SOURCE} {VARIABLE_RATE}", f"a.{suffix}"))
    assert reader.error_message is None
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.6, 1.2, 1.8, 2.4])


def test_b_frames_in_avi_get_increasing_times():
    _, frames = read_video(run_ffmpeg(f"{SOURCE} -c:v libx264", "a.avi"))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 10)


def test_time_continues_across_concatenated_transport_streams():
    path = run_ffmpeg(SOURCE, "a.ts")
    path.write_bytes(path.read_bytes() * 2)
    reader, frames = read_video(path)
    assert reader.error_message is None
    assert [frame.time for frame in frames] == pytest.approx(np.arange(60) / 10)


def test_damaged_packet_is_reported_and_later_frames_are_kept():
    path = run_ffmpeg(f"{SOURCE} -g 5 -bf 0", "a.mp4")
    with av.open(path) as container:
        entry = container.streams.video[0].index_entries[12]
        start, size = entry.pos, entry.size
    contents = bytearray(path.read_bytes())
    contents[start : start + size] = b"\xff" * size
    path.write_bytes(contents)
    reader, frames = read_video(path)
    assert "damaged" in reader.error_message
    assert frames[-1].time == pytest.approx(2.9)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_display_matrix_is_applied(degrees, mirrored):
    stored = np.zeros((32, 48, 3), np.uint8)
    stored[:16, :16] = 255
    with av.open("a.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=48, height=32)
        stream.set_display_rotation(degrees, hflip=mirrored)
        stream.cctx.sample_aspect_ratio = 2
        container.mux(stream.encode(av.VideoFrame.from_ndarray(stored)) + stream.encode(None))
    reader, (frame,) = read_video("a.mp4")
    expected = np.rot90(stored, degrees // 90)
    assert compute_mean_error(frame.image, expected[:, ::-1] if mirrored else expected) < 2
    assert reader.pixel_aspect_ratio == (0.5 if degrees % 180 else 2)


@pytest.mark.parametrize("name", ["concat:other.mp4", "file:other.mp4", "%d é.mp4", "-.mp4", "\udcff.mp4"])
def test_file_name_is_not_parsed(name):
    run_ffmpeg(f"{SOURCE} -frames:v 1", "other.mp4")
    assert len(read_video(run_ffmpeg(f"{SOURCE} -frames:v 2", "a.mp4").rename(name))[1]) == 2


@pytest.mark.parametrize("name", ["playlist.mp4", "playlist.m3u8"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
def test_playlist_is_rejected(playlist, name):
    run_ffmpeg(SOURCE, "other.ts")
    Path(name).write_text(playlist)
    with pytest.raises(InputError, match="not a video"):
        read_video(name)


def test_audio_only_and_empty_files_are_rejected():
    Path("empty.mp4").touch()
    for path in (run_ffmpeg(LONGER_AUDIO, "audio.mp4"), "empty.mp4"):
        with pytest.raises(InputError, match="not a video"):
            read_video(path)


@pytest.mark.parametrize("every", [1, 4, 100])
def test_writer_keeps_times_duration_and_colors(every):
    path = run_ffmpeg(f"{SOURCE} {VARIABLE_RATE}", "a.mp4")
    source, expected_frames = read_video(path, every)
    output = transcode_video(path, every)
    reader, frames = read_video(output)
    assert has_signature(output)
    assert (reader.error_message, reader.end_time) == (None, pytest.approx(source.end_time))
    assert [frame.time for frame in frames] == pytest.approx([frame.time for frame in expected_frames])
    assert compute_mean_error(frames[0].image, expected_frames[0].image) < 5


def test_output_plays_in_chromium_with_duration_and_display_aspect_ratio(tmp_path):
    source = "-f lavfi -i color=0xC83214:s=95x63:r=10:d=3,format=yuv444p,setsar=2"
    transcode_video(run_ffmpeg(source, "a.mkv"), every=4)
    # A video element delays the load event, and so the DOM dump, until its first frame is decoded.
    (tmp_path / "page.html").write_text("""<body><video src="a.overlay.mp4" preload="auto" muted></video><script>
      const video = document.querySelector("video");
      window.onload = () => document.title = JSON.stringify([
        video.error, video.readyState >= video.HAVE_CURRENT_DATA, video.duration, video.videoWidth, video.videoHeight
      ]);
    </script>""")
    title = re.search("<title>(.*)</title>", render_in_browser(tmp_path / "page.html", tmp_path))[1]
    assert json.loads(title) == [None, True, pytest.approx(3, abs=0.01), 190, 64]


def test_av_is_not_imported_without_a_video():
    code = "import sys, blurseg.batch.tasks.video; print(sorted({'av'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"

"""Decodes video frames with their timestamps, and encodes H.264, through PyAV.

PyAV is imported inside the functions, so that a run without videos does not load FFmpeg.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from blurseg.errors import InputError
from blurseg.imaging.arrays import ByteArray, RGBImage, Shape, resize
from blurseg.io.files import SIGNATURE, open_atomic

if TYPE_CHECKING:
    import av
    from av.container import InputContainer, OutputContainer

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
    | {".m2ts", ".mts", ".ts"}  # MPEG transport streams
)
_DEMUXER_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,flv,asf,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,ogg,mxf,dv,nut,gif",
    "protocol_whitelist": "none",
}
"""FFmpeg detects the format from the contents. Playlist formats (HLS, concat, SDP) would open other files or URLs."""
_UNREADABLE_MESSAGE = "not a video in a known format, or truncated before its index or first frame"
_DEFAULT_FRAME_RATE, _MAX_FRAME_RATE = 25, 1000
_MIN_FRAME_INTERVAL_SECONDS = 1 / _MAX_FRAME_RATE
_MAX_CONTINUOUS_GAP_SECONDS = 10
"""In an MPEG stream, a larger step between timestamps is a clock reset. FFmpeg's command line uses the same limit."""
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
_ASF_FILE_PROPERTIES_GUID = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_FILE_SIZE_FIELD = slice(24, 32)
_DURATION_TOLERANCE_FRAMES, _DURATION_TOLERANCE_FRACTION, _MAX_DURATION_TOLERANCE_SECONDS = 1.5, 0.02, 1.0
_OUTPUT_TIME_BASE = Fraction(1, 90_000)
_ENCODER_OPTIONS = {"preset": "superfast", "crf": "20", "bf": "0"}
"""Without B-frames, packets are in presentation order, so the last packet's duration sets the video's."""


class VideoFrame(NamedTuple):
    """An upright (H, W, 3) `image`, its zero-based `number`, and its `time` in seconds since the first frame."""

    image: RGBImage
    number: int
    time: float


class DecodedFrame(NamedTuple):
    """A frame in the codec's pixel format and orientation, with `number` and `time` as in `VideoFrame`."""

    data: av.VideoFrame
    number: int
    time: float

    @property
    def shape(self) -> Shape:
        return self.data.height, self.data.width


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


@contextmanager
def open_video_reader(path: Path) -> Iterator[VideoReader]:
    """Open the video at `path`. Raises `InputError` unless it has a decodable frame."""
    import av

    with ExitStack() as stack:
        file = stack.enter_context(path.open("rb"))  # FFmpeg would parse a file name as a URL or a pattern
        header = file.peek()
        try:
            container = stack.enter_context(av.open(file, "r", container_options=_DEMUXER_OPTIONS))
        except (av.FFmpegError, OSError) as error:
            raise InputError(_UNREADABLE_MESSAGE) from error
        yield VideoReader(container, header)


class VideoReader:
    """Decodes a container's main video stream, once.

    Attributes:
        frame_rate: The nominal frames per second.
        pixel_aspect_ratio: The displayed width of an upright pixel over its height; not 1 in anamorphic video.
        frame_count: The number of frames decoded so far.
        end_time: The time in seconds at which the last decoded frame ends.
        error_message: Once all frames are read, where the file is truncated or damaged; None if it is intact.
    """

    def __init__(self, container: InputContainer, header: bytes) -> None:
        """`header` is the first few kilobytes of the file."""
        import av

        streams = [
            s for s in container.streams.video if s.cctx and av.stream.Disposition.attached_pic not in s.disposition
        ]
        if not streams:
            raise InputError(_UNREADABLE_MESSAGE)
        best_stream = container.streams.best("video")
        self._container, self._stream = container, next((s for s in streams if s is best_stream), streams[0])
        self._header = header
        self._stream.cctx.thread_type = "AUTO"
        self._format_name = container.format.name.partition(",")[0]
        frame_rate = float(self._stream.guessed_rate or 0)
        self.frame_rate = frame_rate if 0 < frame_rate <= _MAX_FRAME_RATE else _DEFAULT_FRAME_RATE
        self.frame_count, self.end_time = 0, 0.0
        self._max_frame_interval = 1 / self.frame_rate
        self._demuxed_end_time = 0.0
        self._ends_abruptly = False
        self.error_message: str | None = None

        frames = self._decode_frames()
        if (first_frame := next(frames, None)) is None:
            raise InputError(_UNREADABLE_MESSAGE)
        self._frames = chain([first_frame], frames)
        self._orientation = _Orientation.from_frame(first_frame)
        aspect_ratio = float(self._stream.sample_aspect_ratio or 1)
        self.pixel_aspect_ratio = 1 / aspect_ratio if self._orientation.transposed else aspect_ratio
        # Each keeps its conversion tables while the formats stay the same.
        self._rgb_reformatter = av.video.reformatter.VideoReformatter()
        self._luma_reformatter = av.video.reformatter.VideoReformatter()

    def read_frames(self, every: int = 1) -> Iterator[VideoFrame]:
        """Yield every `every`th frame, rotated and mirrored for display but not resampled."""
        return (self.convert_to_rgb(frame) for frame in self.read_decoded_frames() if frame.number % every == 0)

    def read_decoded_frames(self) -> Iterator[DecodedFrame]:
        """Yield every frame without converting it, which costs about as much as decoding."""
        for number, (frame, time) in enumerate(self._assign_times()):
            self.frame_count = number + 1
            self.end_time = time + (float(frame.duration * self._stream.time_base) or 1 / self.frame_rate)
            yield DecodedFrame(frame, number, time)
        if self._is_truncated():
            self.error_message = f"the video is truncated: it stops at frame {self.frame_count} ({self.end_time:.1f} s)"

    def convert_to_rgb(self, frame: DecodedFrame) -> VideoFrame:
        image = np.asarray(self._rgb_reformatter.reformat(frame.data, format="rgb24").to_ndarray(), np.uint8)
        return VideoFrame(self._orientation.apply(image), frame.number, frame.time)

    def convert_to_luma(self, frame: DecodedFrame, shape: Shape) -> ByteArray:
        """The (H, W) luma in [0, 255], in the stored orientation, resampled by area to `shape`."""
        luma = self._luma_reformatter.reformat(frame.data, shape[1], shape[0], "gray", interpolation="AREA")
        return np.asarray(luma.to_ndarray(), np.uint8)

    def _decode_frames(self) -> Iterator[av.VideoFrame]:
        """Decode past errors. Those before the first frame are normal in a recording that starts between keyframes."""
        import av

        decoded_count = 0
        for packet in chain(self._demux_packets(), [None]):  # None flushes the decoder
            try:
                frames = self._stream.decode(packet)
                has_error = any(frame.is_corrupt for frame in frames)
            except av.FFmpegError:
                frames, has_error = [], True
            if has_error and decoded_count and not self.error_message:
                self.error_message = f"the video is damaged: decoding errors start near frame {decoded_count}"
            decoded_count += len(frames)
            yield from frames

    def _demux_packets(self) -> Iterator[av.Packet[av.stream.Stream]]:
        """The video stream's packets. All streams are demuxed, since the declared duration is the longest one's."""
        import av

        try:
            for packet in self._container.demux():
                if not packet.size:
                    continue
                end_time = float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base)
                self._demuxed_end_time = max(self._demuxed_end_time, end_time)
                # The flag marks an incomplete packet; but in MPEG-TS also the joint of two intact recordings.
                if packet.is_corrupt and self._format_name != "mpegts":
                    self._ends_abruptly = True
                elif packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError:
            self._ends_abruptly = True

    def _assign_times(self) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each frame with its presentation time in seconds, strictly increasing from 0."""
        origin, previous_time = None, None
        for frame in self._frames:
            # AVI stores no presentation timestamps, and FFmpeg's guesses are out of order with B-frames.
            timestamp = frame.dts if self._format_name == "avi" else frame.pts
            time = expected_time = 0.0 if previous_time is None else previous_time + 1 / self.frame_rate
            if timestamp is not None:
                seconds = timestamp * self._stream.time_base
                if origin is None or self._is_clock_reset(float(seconds - origin) - (previous_time or 0)):
                    origin = seconds - Fraction(expected_time).limit_denominator()
                time = float(seconds - origin)
            if previous_time is not None:
                time = max(time, previous_time + _MIN_FRAME_INTERVAL_SECONDS)
                self._max_frame_interval = max(self._max_frame_interval, time - previous_time)
            previous_time = time
            yield frame, time

    def _is_clock_reset(self, interval_seconds: float) -> bool:
        return self._format_name in {"mpeg", "mpegts"} and not 0 < interval_seconds <= _MAX_CONTINUOUS_GAP_SECONDS

    def _is_truncated(self) -> bool:
        """Compare what was read with what the container declares.

        Frame counts cannot be used: an edit list hides frames, and most containers only estimate the count.
        """
        import av

        if self._ends_abruptly:
            return True
        file_size = self._container.size
        match self._format_name:
            case "mov" if file_size:
                return any(entry.pos + entry.size > file_size for entry in self._stream.index_entries)
            case "mpegts" if file_size:
                return all(file_size % packet_size for packet_size in _TRANSPORT_PACKET_SIZES)
            case "asf" if file_size:  # FFmpeg discards the duration of a truncated file
                _, _, properties = self._header.partition(_ASF_FILE_PROPERTIES_GUID)
                return int.from_bytes(properties[_ASF_FILE_SIZE_FIELD], "little") > file_size
            case "avi":  # the header counts time steps, those of dropped frames included
                declared_duration = float(self._stream.frames * self._stream.time_base)
            case "matroska" | "flv" if self._container.duration_estimation_method == "stream":
                declared_duration = (self._container.duration or 0) / av.time_base
            case _:
                return False
        tolerance = max(
            _DURATION_TOLERANCE_FRAMES * self._max_frame_interval,
            min(_DURATION_TOLERANCE_FRACTION * declared_duration, _MAX_DURATION_TOLERANCE_SECONDS),
        )
        return declared_duration - self._demuxed_end_time > tolerance


class _Orientation(NamedTuple):
    """A display matrix as a transposition, followed by a step of +1 or -1 along each axis."""

    transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> _Orientation:
        side_data = frame.side_data.get("DISPLAYMATRIX")
        if side_data is None:
            return cls()
        # (x, y) is displayed at (xx * x + yx * y, xy * x + yy * y).
        xx, xy, _, yx, yy, *_ = np.frombuffer(bytes(side_data), np.int32).tolist()
        transposed = abs(xy) > abs(xx)
        row_scale, column_scale = (xy, yx) if transposed else (yy, xx)
        return cls(transposed, -1 if row_scale < 0 else 1, -1 if column_scale < 0 else 1)

    def apply(self, image: RGBImage) -> RGBImage:
        image = image.swapaxes(0, 1) if self.transposed else image
        return np.ascontiguousarray(image[:: self.row_step, :: self.column_step])


@contextmanager
def open_video_writer(path: Path, source: VideoReader) -> Iterator[VideoWriter]:
    """Write an H.264 MP4 file with the duration and display aspect ratio of `source`. It appears only if complete."""
    import av

    with open_atomic(path) as file:
        with av.open(file, "w", format="mp4") as container:
            writer = VideoWriter(container, source.frame_rate, source.pixel_aspect_ratio)
            yield writer
            writer.finish(source.end_time)
        file.seek(0, os.SEEK_END)
        box_contents = b"free" + SIGNATURE.encode()  # players skip a `free` box
        file.write((4 + len(box_contents)).to_bytes(4) + box_contents)


class VideoWriter:
    """Encodes RGB frames at given times, as BT.709 with square pixels. The first frame sets the size."""

    def __init__(self, container: OutputContainer, frame_rate: float, pixel_aspect_ratio: float) -> None:
        from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

        self._container, self._pixel_aspect_ratio = container, pixel_aspect_ratio
        self._stream = container.add_stream("libx264", Fraction(frame_rate).limit_denominator(1001), _ENCODER_OPTIONS)
        self._stream.time_base = _OUTPUT_TIME_BASE
        encoder = self._stream.cctx
        encoder.time_base, encoder.pix_fmt = _OUTPUT_TIME_BASE, "yuv420p"
        encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
        encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._pending_packets: list[av.Packet[av.VideoStream]] = []

    def write_frame(self, image: RGBImage, time: float) -> None:
        """Show the (H, W, 3) `image` from `time`, in seconds, until the next frame."""
        import av

        encoder = self._stream.cctx
        if not encoder.is_open:
            # 4:2:0 chroma subsampling needs even sides.
            encoder.height = 2 * max(1, round(image.shape[0] / 2))
            encoder.width = 2 * max(1, round(image.shape[1] * self._pixel_aspect_ratio / 2))
        frame = av.VideoFrame.from_ndarray(resize(image, (encoder.height, encoder.width)), "rgb24")
        frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
        frame.pts, frame.time_base = round(time / _OUTPUT_TIME_BASE), _OUTPUT_TIME_BASE
        self._pending_packets += self._stream.encode(frame)
        # The last packet is held back, since `finish` sets its duration.
        self._container.mux(self._pending_packets[:-1])
        del self._pending_packets[:-1]

    def finish(self, end_time: float) -> None:
        """Flush the encoder, and show the last frame until `end_time`, in seconds."""
        packets = self._pending_packets + self._stream.encode(None)
        packets[-1].duration = max(1, round(end_time / _OUTPUT_TIME_BASE) - (packets[-1].pts or 0))
        self._container.mux(packets)

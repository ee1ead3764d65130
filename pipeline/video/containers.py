"""Opening a video file, and what its packets say without decoding them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video import VideoStream

from livlr.pipeline.video.clips import UnreadableVideo, check_size

# Playlists (HLS, DASH, concat, SDP) are left out, as they name other files and addresses.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,mxf,rm,nut,dv,wtv,ivf,gif,apng,"
    "h264,hevc,m4v,obu,mjpeg,yuv4mpegpipe,mp3,wav,flac,aac"
)
_ONE_PACKET_A_FRAME = {"h264", "hevc", "vp9", "av1"}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """A local file and its main picture stream. Any failure of FFmpeg's, in the block too, is an UnreadableVideo."""
    options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
    try:
        with av.open(f"file:{path.absolute()}", container_options=options) as container:
            streams = [
                stream for stream in container.streams.video if Disposition.attached_pic not in stream.disposition
            ]
            if not streams:
                raise UnreadableVideo("it has no video stream")
            best = container.streams.best("video")
            stream = next((stream for stream in streams if stream is best), streams[0])
            if stream.codec_context is None:
                raise UnreadableVideo("FFmpeg has no decoder for its video stream")
            check_size(stream.codec_context.width, stream.codec_context.height, 1)
            stream.codec_context.thread_count = 1  # threads hide decoding errors; videos run side by side instead
            yield container, stream
    except av.FFmpegError as error:
        raise UnreadableVideo(f"it is damaged, cut short or not a video file (FFmpeg: {error.strerror})") from error


@dataclass(frozen=True)
class Scan:
    stamps: list[int]
    """The timestamps of the packets that are shown, in order. Empty if any lacks one."""
    keyframes: list[int]
    packets: int
    tick: float
    """Seconds in one unit of the timestamps."""
    period: float
    """Seconds that the last frame stays on screen."""
    seekable: bool
    """Whether each timestamp is known to be one frame, which a seek will find."""


def scan(path: Path) -> Scan:
    """Count packets, since headers lie, and refuse a file that is cut short. Ranges of one file share a scan."""
    status = path.stat()
    return _scan(path, status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=2)
def _scan(path: Path, size: int, changed: int) -> Scan:
    with open_video(path) as (container, stream):
        shown, keyframes, end, torn, last_duration = [], [], 0.0, False, 0
        for packet in container.demux():
            if not packet.size:
                continue
            torn = packet.is_corrupt
            if packet.pts is not None and packet.time_base:
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index == stream.index:
                if packet.is_keyframe and packet.pts is not None:
                    keyframes.append(packet.pts)
                if not packet.is_discard:
                    shown.append(packet.pts)
                    last_duration = packet.duration or 0
        stamps = [] if None in shown else sorted(stamp for stamp in shown if stamp is not None)
        tick = float(stream.time_base or 1)
        period = last_duration * tick or 1 / float(stream.guessed_rate or 25)
        gaps = [later - earlier for earlier, later in pairwise(stamps)]
        if torn or _promises_more(container, path, size, end + max(0.25, period, max(gaps, default=0) * tick)):
            raise UnreadableVideo("it is cut short: the file ends before its header says it does")
        seekable = (
            container.format.name.startswith(("mov", "matroska"))
            and stream.codec_context.codec.canonical_name in _ONE_PACKET_A_FRAME
            and bool(stamps and keyframes)
            and keyframes[0] <= stamps[0]
            and all(gaps)
        )
        return Scan(stamps, sorted(keyframes), len(shown), tick, period, seekable)


def _promises_more(container: InputContainer, path: Path, size: int, seconds: float) -> bool:
    """Each container has one statement that can be held against it: its index, its duration or its size."""
    match container.format.name.partition(",")[0]:
        case "mov":
            last = [
                stream.index_entries[len(stream.index_entries) - 1]
                for stream in container.streams
                if len(stream.index_entries)
            ]
            return any(entry.pos + entry.size > size for entry in last)
        case "matroska" | "flv":
            return (container.duration or 0) / av.time_base > seconds
        case "avi":
            with path.open("rb") as file:
                declared = int.from_bytes(file.read(8)[4:], "little")
            return size < declared < 0xFFFFFFFF  # a recorder that could not go back leaves the largest value
    return False


def embedded_cues(path: Path) -> list[tuple[float, float, str]]:
    """The start, end and marked-up text of each cue of the file's text track: the default one, or else the first."""
    with open_video(path) as (container, video):
        tracks = [
            track for track in container.streams.subtitles if track.codec_context and track.codec_context.codec.text_sub
        ]
        if not tracks:
            return []
        track = max(tracks, key=lambda track: Disposition.default in track.disposition)
        origin = float((video.start_time or 0) * (video.time_base or 0))
        cues = []
        for packet in container.demux(track):
            if packet.pts is not None and packet.time_base:
                start = float(packet.pts * packet.time_base) - origin
                end = start + float((packet.duration or 0) * packet.time_base)
                # FFmpeg gives every kind of text track as ASS events, whose ninth field is the text.
                events = [cue.ass.decode(errors="replace") for cue in packet.decode() if hasattr(cue, "ass")]
                cues += [(start, end, event.split(",", 8)[-1]) for event in events]
        return cues

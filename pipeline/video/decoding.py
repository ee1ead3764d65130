"""Sampling a clip's frames. Only those frames are ever held, so memory does not grow with a video's length."""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video import VideoFrame, VideoStream
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from livlr.pipeline.video.clips import Clip, Sample, UnreadableVideo, assemble, check_size, sample_indices
from livlr.pipeline.video.containers import Scan, open_video, scan
from livlr.pipeline.video.folders import sample_folder

Pictures = dict[int, NDArray[np.uint8]]


def sample_clip(clip: Clip, count: int, folder_fps: float | None = None) -> Sample:
    """The same frames as a full sequential decode would give."""
    try:
        return sample_folder(clip, count, folder_fps) if clip.path.is_dir() else _sample_file(clip, count)
    except OSError as error:
        raise UnreadableVideo(error.strerror or str(error)) from error


def _sample_file(clip: Clip, count: int) -> Sample:
    packets = scan(clip.path)
    times = _times(packets.stamps, packets.packets, packets)
    indices = sample_indices(times, _duration(times, packets), clip, count)
    if packets.seekable and (images := _decode_sparsely(clip.path, packets, indices)):
        return assemble(images, indices, times)

    images, stamps, total = _decode_all(clip.path, indices)
    if total != packets.packets:  # some packets held no picture, or two: the decoder's count is the true one
        times = _times(sorted(stamps), total, packets)
        indices = sample_indices(times, _duration(times, packets), clip, count)
        images.clear()
        images = _decode_all(clip.path, indices)[0]
    return assemble(images, indices, times)


def _times(stamps: list[int], total: int, packets: Scan) -> list[float]:
    """Each frame's seconds after the first. A recording whose timestamps are missing runs at its frame rate."""
    if len(stamps) == total:
        return [(stamp - stamps[0]) * packets.tick for stamp in stamps]
    return [index * packets.period for index in range(total)]


def _duration(times: list[float], packets: Scan) -> float:
    return times[-1] + packets.period if times else 0.0


def _decode_all(path: Path, indices: list[int]) -> tuple[Pictures, list[int], int]:
    images, stamps, total, wanted, converter = {}, [], 0, set(indices), VideoReformatter()
    with open_video(path) as (container, stream):
        for frame in container.decode(stream):
            if total in wanted:
                images[total] = _picture(frame, stream, converter, len(wanted))
            if frame.pts is not None:
                stamps.append(frame.pts)
            total += 1
    return images, stamps, total


def _decode_sparsely(path: Path, packets: Scan, indices: list[int]) -> Pictures | None:
    """Decode only what the wanted frames depend on. None unless each of them appears under its own timestamp."""
    wanted = {packets.stamps[index]: index for index in indices}
    images, converter = {}, VideoReformatter()
    with open_video(path) as (container, stream):
        frames, position = _frames(container, stream, wanted), packets.keyframes[0]
        try:
            for stamp, index in wanted.items():
                keyframe = packets.keyframes[bisect_right(packets.keyframes, stamp) - 1]
                if keyframe > position:
                    container.seek(keyframe, stream=stream)
                    frames = _frames(container, stream, wanted)
                frame = next((frame for frame in frames if frame.pts is None or frame.pts >= stamp), None)
                if frame is None or frame.pts != stamp or frame.is_corrupt:
                    return None
                images[index], position = _picture(frame, stream, converter, len(wanted)), stamp
        except av.FFmpegError:
            return None
    return images


def _frames(container: InputContainer, stream: VideoStream, wanted: dict[int, int]) -> Iterator[VideoFrame]:
    """Frames from here on, without those that are neither wanted nor referred to by another."""
    # In HEVC a "non-reference" frame may still serve a higher temporal layer, so only H.264 is thinned.
    thin = stream.codec_context.name == "h264"
    for packet in container.demux(stream):
        if thin:
            stream.codec_context.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        yield from packet.decode()


def _picture(frame: VideoFrame, stream: VideoStream, converter: VideoReformatter, count: int) -> NDArray[np.uint8]:
    """RGB as a player shows it: with square pixels, and upright. Pixels within 2% of square are left alone."""
    stretch = float(stream.sample_aspect_ratio or 1)
    width = frame.width if abs(stretch - 1) < 0.02 else max(1, round(frame.width * stretch))
    check_size(width, frame.height, count)
    image = converter.reformat(frame, width, frame.height, "rgb24", threads=1).to_ndarray()
    return np.rot90(np.asarray(image, np.uint8), round(frame.rotation / 90))

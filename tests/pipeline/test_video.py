import os
import shutil
import signal
import socket
import time
import tracemalloc
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import numbered, public_data, write_video
from PIL import Image

from livlr.pipeline import limits
from livlr.pipeline.video import decoding
from livlr.pipeline.video.clips import Clip, UnreadableVideo, sample_indices
from livlr.pipeline.video.decoders import Decoders
from livlr.pipeline.video.decoding import sample_clip


def every_frame(path):
    with av.open(str(path)) as file:
        return [
            np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
            for frame in file.decode(file.streams.best("video"))
        ]


def assert_sampled(clip, expected, count):
    sample = sample_clip(clip, count)
    np.testing.assert_array_equal(
        sample.images[sample.order], [expected[int((k + 0.5) * len(expected) / count)] for k in range(count)]
    )
    return sample


@given(st.integers(1, 500), st.integers(1, 70))
def test_the_sampling_rule(total, count):
    expected = [int(Fraction(2 * k + 1, 2) * total / count) for k in range(count)]
    assert sample_indices(range(total), total, Clip(None), count) == expected


FILES = {
    "plain.mp4": {},
    "UPPER.MOV": {},
    "open-gop.mp4": {"options": {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0"}},
    "variable.mp4": {"times": [index * index for index in range(10, 80)]},
    "variable.mkv": {"times": [index * index for index in range(10, 80)]},
    "edit-list.mp4": {"times": list(range(-500, 6500, 100))},
    "fragments.mp4": {"container": {"movflags": "frag_keyframe+empty_moov"}},
    "stream.ts": {},
    "h264.avi": {},
    "raw.h264": {},
    "flash.flv": {},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "12", "deadline": "realtime"}},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=12:log-level=none"}},
    "50%d.gif": {"codec": "gif"},
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("count", [3, 16, 100])
def test_frames_equal_a_full_sequential_decode(tmp_path, name, count):
    path = write_video(tmp_path / name, numbered(70), **FILES[name])
    assert_sampled(Clip(path), every_frame(path), count)


def test_a_seekable_file_is_not_decoded_whole(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", numbered(70))
    monkeypatch.delattr(decoding, "_decode_all")
    assert_sampled(Clip(path), every_frame(path), 4)


def test_public_videos_equal_a_full_sequential_decode():
    paths = [path for path in public_data("videos").iterdir() if path.suffix != ".mp3"] + list(
        public_data("ut-interaction").glob("*/*.avi")
    )
    assert len(paths) == 133
    for path in paths:
        assert_sampled(Clip(path), every_frame(path), 7)
    assert sample_clip(Clip(public_data("videos/nasa_13013_rotated.mp4")), 1).images.shape == (1, 480, 270, 3)
    with pytest.raises(UnreadableVideo, match="no video stream"):
        sample_clip(Clip(public_data("videos/nasa_13013.mp4.audio.mp3")), 1)


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.avi"])
def test_a_time_range(tmp_path, name):
    path = write_video(tmp_path / name, numbered(70))
    frames = every_frame(path)
    assert assert_sampled(Clip(path, 2, 4.5), frames[20:45], 5).times == pytest.approx([2.2, 2.7, 3.2, 3.7, 4.2])
    assert_sampled(Clip(path, 6, 99), frames[60:], 4)
    assert_sampled(Clip(path, 1.01, 1.02), frames[10:11], 2)
    with pytest.raises(UnreadableVideo, match="starts at 8 s, but the video ends at 7 s"):
        sample_clip(Clip(path, 8), 2)


def test_rotation_is_applied(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered(5), prepare=lambda _, stream: stream.set_display_rotation(90))
    assert assert_sampled(Clip(path), every_frame(path), 2).images.shape[1:3] == (64, 48)


def test_pixels_are_made_square(tmp_path):
    path = write_video(
        tmp_path / "a.mp4",
        numbered(5),
        prepare=lambda _, stream: setattr(stream.codec_context, "sample_aspect_ratio", Fraction(3, 2)),
    )
    assert sample_clip(Clip(path), 2).images.shape[1:3] == (48, 96)


def test_cover_art_is_not_the_video(tmp_path):
    with av.open(str(path := tmp_path / "a.mp4"), "w") as file:
        cover, stream = file.add_stream("png"), file.add_stream("libx264", 10)
        cover.cctx.width, cover.cctx.height, cover.cctx.pix_fmt = 200, 200, "rgb24"
        cover.disposition = av.stream.Disposition.attached_pic
        stream.cctx.width, stream.cctx.height = 64, 48
        file.mux(cover.encode(av.VideoFrame(200, 200, "rgb24")))
        for image in [*numbered(9), None]:
            file.mux(stream.encode(None if image is None else av.VideoFrame.from_ndarray(image, "rgb24")))
    assert sample_clip(Clip(path), 3).images.shape == (3, 48, 64, 3)


def test_a_change_of_size_in_mid_stream(tmp_path):
    parts = [write_video(tmp_path / f"{size}.h264", numbered(10, size, size)) for size in (48, 96)]
    (path := tmp_path / "both.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    sample = sample_clip(Clip(path), 4)
    assert sample.images.shape == (4, 48, 48, 3)
    np.testing.assert_array_equal(sample.images[0], every_frame(parts[0])[2])


@pytest.mark.parametrize(
    ("name", "container"),
    [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", None), ("a.avi", None), ("a.flv", None)],
)
@pytest.mark.parametrize("kept", [0, 0.3, 0.6, 0.85])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name, container, kept):
    path = write_video(tmp_path / name, numbered(70), container=container)
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(UnreadableVideo):
        sample_clip(Clip(path), 4)


def test_a_folder_of_frames_is_in_natural_order(tmp_path):
    for number in range(1, 13):
        Image.new("RGB", (8, 6), (number, 0, 0)).save(tmp_path / f"frame_{number}.{'PNG' if number % 2 else 'png'}")
    (tmp_path / "._frame_1.png").write_text("what macOS leaves on other disks")

    def reds(clip, count, fps=None):
        sample = sample_clip(clip, count, fps)
        return sample.images[sample.order, 0, 0, 0].tolist()

    assert reds(Clip(tmp_path), 12) == list(range(1, 13))
    assert reds(Clip(tmp_path, numbers=(9, 10)), 4) == [9, 9, 10, 10]
    assert reds(Clip(tmp_path, 1, 2), 2, fps=2) == [3, 4]
    with pytest.raises(UnreadableVideo, match="folder_fps"):
        reds(Clip(tmp_path, 1, 2), 2)


@pytest.mark.parametrize("name", ["list.m3u8", "list.mp4", "list.ffconcat"])
def test_a_playlist_opens_neither_a_connection_nor_another_file(tmp_path, name):
    write_video(tmp_path / "other.ts", numbered(5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"
        (tmp_path / name).write_text("ffconcat version 1.0\nfile other.ts\n" if "concat" in name else playlist)
        with pytest.raises(UnreadableVideo, match="not a video file"):
            sample_clip(Clip(tmp_path / name), 2)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_memory_holds_the_sample_and_not_the_video(tmp_path):
    frames = numbered(400, 96, 128)
    path = write_video(tmp_path / "long.ts", frames)
    tracemalloc.start()
    sample_clip(Clip(path), 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * frames[0].nbytes


def test_frames_past_the_limit_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FRAME_PIXELS", 1000)
    with pytest.raises(UnreadableVideo, match="64x48, over the limit"):
        sample_clip(Clip(write_video(tmp_path / "a.mp4", numbered(2))), 1)


def test_a_decoder_that_hangs_or_crashes_costs_one_item():
    with closing(Decoders(timeout=3, workers=2)) as decoders:
        first, hung, last = decoders.map(time.sleep, [0, 600, 0])
        crashed, survived = decoders.map(signal.raise_signal, [signal.SIGKILL, signal.SIGCHLD])
        assert decoders.call(shutil.which, "no-such-program") is first is last is survived is None
    assert "gave no answer in 3 s" in str(hung)
    assert "ended with status -9" in str(crashed)

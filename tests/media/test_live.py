import socket
import threading
import time
from unittest import mock

import cv2
import pytest
from support.recordings import number_of, numbered, write_video

from endolens.core.errors import MediaError
from endolens.core.frames import Unreadable
from endolens.media.study import open_live


def test_a_file_plays_at_its_own_pace(tmp_path):
    study = open_live(write_video(tmp_path / "a.mp4", map(numbered, range(8))))
    began = time.monotonic()
    assert [number_of(frame) for frame in study.frames()] == list(range(8))
    assert time.monotonic() - began >= 7 / 25


def test_a_stream(tmp_path):
    data = write_video(tmp_path / "a.ts", map(numbered, range(30))).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            with server.accept()[0] as connection:
                connection.sendall(data)

        threading.Thread(target=serve, daemon=True).start()
        frames = list(open_live(f"tcp://127.0.0.1:{server.getsockname()[1]}").frames())
    assert [number_of(frame) for frame in frames] == list(range(30))
    assert frames[-1].time_s == pytest.approx(29 / 25)


def test_an_error_does_not_show_a_streams_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(MediaError, match="cannot be opened") as caught:
            open_live(f"rtsp://user:secret@127.0.0.1:{closed.getsockname()[1]}/a")
    assert "secret" not in str(caught.value)


def test_a_device_that_is_unplugged_ends_with_a_gap(monkeypatch):
    device = mock.Mock()
    device.read.side_effect = [(True, numbered(n)[..., ::-1]) for n in range(3)] + [(False, None)]
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: device)
    *frames, last = open_live("/dev/video2").frames()
    assert [number_of(frame) for frame in frames] == [0, 1, 2]
    assert isinstance(last, Unreadable)
    device.release.assert_called_once()

    device.isOpened.return_value = False
    with pytest.raises(MediaError, match="device 2"):
        open_live(2)

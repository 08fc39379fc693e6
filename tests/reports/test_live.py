import http.client
import signal
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest
from support.reviewing import FIRST, by_time, save_decisions, write_video
from support.toy_models import toy_frame

import endolens
from endolens.core.frames import Frame
from endolens.media.pictures import still
from endolens.reports.live import LiveView
from endolens.scanning.realtime import DROPPED, Alert, Newest
from endolens.scanning.results import read_frames


def test_a_slow_reader_gets_the_newest_frame_and_a_note_for_each_other():
    taken, sent = threading.Event(), threading.Event()
    picture = toy_frame()

    def source():
        yield still(picture, 0)
        taken.wait(30)
        yield from (still(picture, index) for index in range(1, 6))
        sent.set()
        raise OSError("rtsp://user:secret@camera")

    got = []
    for frame, _ in Newest(source(), threading.Event()):
        got.append((frame.index, "frame" if isinstance(frame, Frame) else frame.reason))
        taken.set()
        sent.wait(30)
    dropped = [(index, DROPPED) for index in range(1, 5)]
    assert got == [(0, "frame"), *dropped, (5, "frame"), (6, "the source failed (OSError)")]


def test_the_alert_ignores_a_flicker_and_outlasts_a_dropout():
    flags = "01000000" + "111" + "0001" + "0" * 20
    alert = Alert()
    shown = "".join(str(int(alert.update(f == "1", at / 31))) for at, f in enumerate(flags))
    assert shown == "0" * 10 + "1" * 20 + "0" * 5


def test_live_ends_with_the_files_of_a_scan_and_counts_what_it_dropped(
    blue_model, tmp_path, monkeypatch
):
    pictures = [toy_frame(*[FIRST] * (index >= 10)) for index in range(40)]
    clip = write_video(tmp_path / "clip.mp4", pictures, [index * 25 for index in range(40)])
    whole = endolens.scan(clip, tmp_path / "out", model=blue_model)
    monkeypatch.setattr(LiveView, "show", lambda *_: threading.Event().wait(0.08))
    scan = endolens.live(clip, tmp_path / "out", model=blue_model)

    assert {p.name for p in scan.folder.iterdir()} == {p.name for p in whole.folder.iterdir()}
    assert scan.folder != whole.folder
    rows, reference = read_frames(scan.folder), read_frames(whole.folder)
    assert [row.time_s for row in rows] == [row.time_s for row in reference]
    dropped = [row for row in rows if row.reason == DROPPED]
    assert {(row.state, row.score) for row in dropped} == {("unreadable", None)}
    assert (scan.status, scan.coverage.analysed) == ("incomplete", 40 - len(dropped))
    assert all(row.flagged == (row.frame >= 10) for row in rows if row not in dropped)
    assert len(scan.findings) == 1
    assert endolens.convert(scan, "coco").path.is_file()


def test_decisions_on_a_device_use_the_kept_pictures(blue_model, tmp_path, monkeypatch):
    class Device:
        fingerprint = "session"

        def frames(self):
            yield still(toy_frame(FIRST))

    monkeypatch.setattr("endolens.api.live.open_live", lambda _: Device())
    scan = endolens.live("rtsp://user:secret@127.0.0.1/", tmp_path, model=blue_model)
    assert scan.status == "complete"
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and b"secret" in path.read_bytes()
    ]
    save_decisions(
        scan.folder / "decisions.json", scan, {by_time(scan)[0].id: {"verdict": "rejected"}}
    )
    assert ",normal," in endolens.convert(scan, "manifest").path.read_text()
    with pytest.raises(endolens.InputError, match="not recorded"):
        endolens.convert(scan, "mp4")


def test_only_this_machine_with_the_address_is_served(colon):
    def status(method, path, **headers):
        connection = http.client.HTTPConnection(view.host)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    stop = threading.Event()
    with LiveView("clip", colon.report.model, 0, stop) as view:
        path = urlsplit(view.url).path
        assert view.socket.getsockname()[0] == "127.0.0.1"
        assert status("GET", path) == 200
        assert (
            status("GET", "/") == status("GET", "/guess/frames") == status("POST", "/stop") == 404
        )
        assert status("GET", path, Host="elsewhere.invalid") == 404
        assert not stop.is_set()
        assert status("POST", f"{path}stop") == 200
        assert stop.is_set()
        with pytest.raises(endolens.InputError, match="cannot be used"):
            LiveView("clip", colon.report.model, view.server_port, stop)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_saves_the_results_and_the_unplayed_rest_is_not_read(blue_model, tmp_path):
    clip = write_video(tmp_path / "clip.mp4", [toy_frame(FIRST, size_hw=(128, 128))] * 600)
    command = [sys.executable, "-m", "endolens", "live", clip, "-o", tmp_path, "--no-browser"]
    with subprocess.Popen(
        [*command, "--model", blue_model], stdout=subprocess.PIPE, text=True
    ) as run:
        url = urlsplit(run.stdout.readline().split()[-1])
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("GET", f"{url.path}frames")
        connection.getresponse().readline()
        connection.close()
        run.send_signal(signal.SIGINT)
        assert "INCOMPLETE" in run.stdout.read()
    assert run.returncode == 3
    rows = read_frames(tmp_path / "clip-live")
    assert (len(rows), rows[-1].reason) == (600, "stopped before the end")

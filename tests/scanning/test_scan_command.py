import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support.scans import LEFT, contents, write_frames
from typer.testing import CliRunner

import endolens
from endolens.cli.main import app
from endolens.scanning.results import read_scan


@pytest.fixture
def run(segmenter, tmp_path):
    def invoke(*arguments):
        line = ["scan", *arguments, "-o", tmp_path / "out", "--model", segmenter]
        return CliRunner().invoke(app, list(map(str, line)), catch_exceptions=False)

    return invoke


def test_a_scan_lists_its_findings_and_its_page(run, video):
    result = run(video)
    assert result.exit_code == 0
    assert "2 findings in 100 frames" in result.stdout and "review.html" in result.stdout


@pytest.mark.parametrize(
    ("name", "content"),
    [("missing.mp4", None), ("empty.mp4", b""), ("notes.txt", b"notes"), ("bad.png", b"\x89PNG")],
)
def test_an_unusable_input_gets_one_line_and_exit_code_2(run, tmp_path, name, content):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    result = run(tmp_path / name)
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert name in result.stderr and not (tmp_path / "out").exists()


def test_a_video_that_breaks_off_gives_what_was_read_and_exit_code_3(run, video, tmp_path):
    whole = video.read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) * 6 // 10])
    result = run(tmp_path / "cut.mp4")
    scan = read_scan(tmp_path / "out/cut")
    assert (result.exit_code, scan.status, len(scan.findings)) == (3, "incomplete", 1)
    assert "INCOMPLETE" in result.stdout


def test_a_batch_with_a_bad_input_has_exit_code_3(run, video, tmp_path):
    result = run(tmp_path / "missing.mp4", video)
    assert result.exit_code == 3
    assert "missing.mp4" in result.stderr and "2 findings" in result.stdout


@pytest.fixture(scope="module")
def long_studies(tmp_path_factory):
    root = write_frames(tmp_path_factory.mktemp("long"), {"clean.jpg": [], "lesion.jpg": [LEFT]})
    for name in ("a", "b"):
        (root / name).mkdir()
        for index in range(400):
            os.link(
                root / ("lesion.jpg" if index % 50 < 9 else "clean.jpg"),
                root / name / f"{index}.jpg",
            )
    return [root / "a", root / "b"]


def start_and_wait_for_a_checkpoint(arguments, out, **options):
    often = "from endolens.scanning import pipeline; pipeline.CHECKPOINT_S = 0.002"
    script = out.with_name("scan.py")
    script.write_text(
        f"{often}\nfrom endolens.cli.main import main\nif __name__ == '__main__': main()"
    )
    line = [sys.executable, script, "scan", *arguments, "-o", out]
    process = subprocess.Popen(line, stderr=subprocess.PIPE, text=True, **options)
    while not (out / "a/.endolens/work/checkpoint.json").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.002)
    return process


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("stop", "jobs"), [("SIGKILL", "1"), ("SIGINT", "2")])
def test_a_killed_or_interrupted_command_resumes(long_studies, classifier, tmp_path, stop, jobs):
    out = tmp_path / "out"
    arguments = [*long_studies, "--model", classifier, "--jobs", jobs]
    with start_and_wait_for_a_checkpoint(arguments, out, start_new_session=True) as process:
        os.killpg(process.pid, signal.Signals[stop])
        _, errors = process.communicate(timeout=60)  # it returns once every worker has gone too
    if stop == "SIGINT":
        assert (process.returncode, errors.count("\n")) == (130, 1), errors
    assert read_scan(out / "a").status == "incomplete"
    assert "did not finish" in (out / "index.html").read_text()
    seen = []
    endolens.scan(long_studies[0], out, model=classifier, progress=lambda *p: seen.append(p[1]))
    endolens.scan(long_studies[0], tmp_path / "whole", model=classifier)
    assert seen[0] > 1
    assert contents(out / "a") == contents(tmp_path / "whole/a")


def test_a_scan_tries_no_connection_and_leaves_no_id(video, segmenter, tmp_path):
    sealed = ["unshare", "-rn", "strace", "-f", "-qq", "-e", "trace=%network", "-o"]
    home, trace = tmp_path / "home", tmp_path / "trace"
    if not all(map(shutil.which, ("unshare", "strace"))):
        pytest.skip("needs unshare and strace")
    if subprocess.run([*sealed, trace, "true"], check=False).returncode:
        pytest.skip("network namespaces or tracing are not allowed here")
    home.mkdir()
    # Nothing is inherited: CI, pytest's variables and our own switches would each silence it.
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}

    def traced(*arguments):
        subprocess.run([*sealed, trace, sys.executable, *arguments], env=environment, check=True)
        return trace.read_text()

    assert "AF_INET" in traced("-c", "import socket; socket.socket()")
    calls = traced("-m", "endolens", "scan", video, "-o", tmp_path / "out", "--model", segmenter)
    assert "AF_INET" not in calls and "connect(" not in calls
    assert [path for path in home.rglob("*") if path.is_file()] == []
    assert len(read_scan(tmp_path / "out/colon").findings) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_is_quiet_while_a_worker_is_still_starting(long_studies, classifier, tmp_path):
    script, starting = tmp_path / "scan.py", tmp_path / "starting"
    script.write_text(
        "import time\nfrom endolens.cli.main import main\nif __name__ == '__main__': main()\n"
        f"else: open({str(starting)!r}, 'w').close(); time.sleep(1)"
    )
    line = [sys.executable, script, "scan", *long_studies, "--model", classifier, "--jobs", "2"]
    with subprocess.Popen(
        [*line, "-o", tmp_path / "out"], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        while not starting.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        time.sleep(0.3)
        os.killpg(process.pid, signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors.count("\n")) == (130, 1), errors

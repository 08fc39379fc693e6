import av
import pytest
from support.evaluation_data import read_table, write_table
from support.toy_models import toy_frame, toy_segmenter

import endolens

LEFT, RIGHT = (8, 16, 40, 48), (80, 48, 112, 80)


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Two videos of 12 s at 10 frames a second. The first has two findings; the second has none."""
    folder = tmp_path_factory.mktemp("video")
    shown = dict.fromkeys(range(15, 30), (LEFT,)) | dict.fromkeys(range(90, 105), (RIGHT,))
    for name, boxes in (("one.mp4", shown), ("two.mp4", {})):
        with av.open(folder / name, "w") as container:
            stream = container.add_stream("mpeg4", rate=10, width=128, height=96)
            for index in range(120):
                rgb = toy_frame(*boxes.get(index, ()), size_hw=(96, 128), seed=index // 5)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
            container.mux(stream.encode())
    model = toy_segmenter(folder / "toy", leak_override="a pilot")
    for name in ("one.mp4", "two.mp4"):
        endolens.scan(folder / name, out=folder / "scans", model=model)
    return folder / "scans"


def run(scans, tmp_path, rows, **options):
    return endolens.evaluate(write_table(tmp_path / "truth.csv", rows), scans=scans, **options)


@pytest.mark.parametrize(
    ("found", "missed"),
    [
        ({"first_frame": 10, "last_frame": 29}, {"first_frame": 50, "last_frame": 59}),
        ({"start_s": 1, "end_s": "2,9"}, {"start_s": "0:05", "end_s": "00:00:05.9"}),
    ],
)
def test_lesions_alerts_and_delay_on_paper(scans, tmp_path, found, missed):
    rows = [{"video": "one.mp4"} | found, {"video": "one.mp4"} | missed, {"video": "two"}]
    rows.append({"video": "Total"} | missed)
    result = run(scans, tmp_path, rows, out=tmp_path / "out")
    assert {name: each.value for name, each in result.overall.items()} == pytest.approx(
        {
            "lesion_sensitivity": 1 / 2,
            "false_alerts_per_minute": 1 / 0.4,
            "false_alerts_per_1000_frames": 1 / 0.24,
            "frame_sensitivity": 15 / 30,
            "frame_specificity": 195 / 210,
            "time_to_detection_s": 0.5,
        }
    )
    assert result.overall["lesion_sensitivity"].low is None  # both lesions are one patient's
    assert result.overall["false_alerts_per_minute"].high > 2.5
    assert [row["found"] for row in read_table(tmp_path / "out" / "per_lesion.csv")] == ["1", "0"]
    assert "a pilot" in (tmp_path / "out" / "tables" / "overall.md").read_text()
    assert endolens.compare([tmp_path / "out"] * 2).differences[0].difference.value == 0


@pytest.mark.parametrize(
    ("lesions", "sensitivity", "alerts"),
    [
        ([("a", 15, 29, LEFT), ("b", 90, 104, LEFT)], 0.5, 1),  # the right time, the wrong place
        ([("a", 15, 29, ""), ("b", 15, 29, "")], 0.5, 1),  # one finding is not two lesions
        ([("a", 15, 29, ""), ("a", 90, 104, "")], 1, 0),  # a lesion that comes back is no alert
    ],
)
def test_how_findings_are_matched(scans, tmp_path, lesions, sensitivity, alerts):
    names = ("lesion", "first_frame", "last_frame", "box_xyxy")
    rows = [{"video": "one"} | dict(zip(names, lesion, strict=True)) for lesion in lesions]
    result = run(scans / "one", tmp_path, rows)
    assert result.overall["lesion_sensitivity"].value == sensitivity
    assert result.columns["false_alerts"].tolist() == [alerts]


def test_a_video_with_no_scan_is_missed_and_a_scan_with_no_truth_is_not_clean(scans, tmp_path):
    rows = [{"video": name, "first_frame": 15, "last_frame": 29} for name in ("one", "three")]
    metrics = run(scans, tmp_path, rows).metrics
    assert (list(metrics.missing), list(metrics.left_out)) == (["three"], ["two"])
    assert (metrics.overall["lesion_sensitivity"].value, metrics.status) == (0.5, "incomplete")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"first_frame": 500, "last_frame": 600}, "past the end of one"),
        ({"start_s": 9, "end_s": 3}, "line 2: it ends at 3"),
        ({"first_frame": "1,200", "last_frame": 1300}, "not a frame number"),
        ({"start_s": "1,200", "end_s": 9}, "decimal comma or thousands"),
        ({"from": 1, "to": 2}, "needs first_frame"),
    ],
)
def test_a_wrong_table_of_lesions_is_named(scans, tmp_path, row, message):
    with pytest.raises(endolens.InputError, match=message):
        run(scans, tmp_path, [{"video": "one"} | row])

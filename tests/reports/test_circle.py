from support.reviewing import save_decisions

import endolens
from endolens.media import phantom
from endolens.scanning.results import read_frames


def test_fine_tuning_on_a_rejected_finding_lowers_its_score(tmp_path):
    clip = tmp_path / "clip.mp4"
    phantom.write_clip(clip, frames=6, polyps=[range(6)], size_hw=(240, 320))
    before = endolens.scan(clip, tmp_path / "before", top=1)
    (finding,) = before.findings
    save_decisions(before.folder / "decisions.json", before, {finding.id: {"verdict": "rejected"}})

    manifest = endolens.convert(before, "manifest").path
    settings = {"epochs": 8, "batch_size": 2}
    run = endolens.train(
        "polyp-fast", [manifest], tmp_path / "run", start_from="polyp-fast", settings=settings
    )
    after = endolens.scan(clip, tmp_path / "after", model=run.model)

    assert read_frames(after.folder)[finding.best_frame].score < finding.score - 0.1

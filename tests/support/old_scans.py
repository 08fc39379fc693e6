"""What endolens 0.1.0 wrote for a synthetic clip with two lesions, and its review page saved."""

import base64
import json
import shutil
from pathlib import Path

from support.toy_models import toy_segmenter

_STORED = Path(__file__).with_name("released")


def released_model(root):
    folder = toy_segmenter(root / "blue")
    shutil.copy(_STORED / "card.json", folder)
    return folder


def released_scan(root, *, stopped=False):
    """The folder `out/colon` for `colon.mp4`: decided, or else stopped before frame 10 of 12."""
    folder = root / "out/colon"
    home = folder / ".endolens/work" if stopped else folder
    shutil.copytree(_STORED / ("journal" if stopped else "scan"), home)
    (home / "pictures").mkdir()
    for name, text in json.loads((_STORED / "base64.json").read_bytes()).items():
        place = root if name == "colon.mp4" else home / "pictures"
        (place / name).write_bytes(base64.b64decode(text))
    source = json.loads((_STORED / "scan/findings.json").read_bytes())["source"]
    origin = {"path": str((root / "colon.mp4").resolve()), "fingerprint": source["fingerprint"]}
    (folder / ".endolens").mkdir(exist_ok=True)
    (folder / ".endolens/origin").write_text(json.dumps(origin))
    if not stopped:
        shutil.copy(_STORED / "written.json", folder / ".endolens/written")
    return folder

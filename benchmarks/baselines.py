"""The plain scripts that endolens replaces."""

import time
from pathlib import Path

import av
import cv2

from endolens.scanning.executors import threads_per_job

WARM_UP = 3


def eager_rate(network, read, size: int, frames: int, finish) -> float:
    """Frames a second of a paper's script: read, resize, float32, batch 1, on every core."""
    import torch

    torch.set_num_threads(threads_per_job(1))
    network.eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    with torch.no_grad():
        for index in range(WARM_UP + frames):
            if index == WARM_UP:
                start = time.perf_counter()
            bgr = read(index)
            rgb = cv2.cvtColor(cv2.resize(bgr, (size, size)), cv2.COLOR_BGR2RGB)
            batch = ((torch.from_numpy(rgb).permute(2, 0, 1) / 255 - mean) / std).contiguous()[None]
            finish(network(batch), bgr.shape[:2])
    return frames / (time.perf_counter() - start)


def segmenter_loop(path: Path, frames: int) -> float:
    from torch.nn.functional import interpolate

    from endolens.networks.ddpvt.network import DDPVTConfig, DDPVTNet

    def mask(output, size_hw):
        return interpolate(output.logits, size_hw, mode="bilinear").sigmoid().numpy() > 0.5

    capture = cv2.VideoCapture(str(path))
    network = DDPVTNet(DDPVTConfig(encoder="pvt_v2_b2", weights=False))
    return eager_rate(network, lambda _: capture.read()[1], 352, frames, mask)


def classifier_loop(folder: Path, frames: int) -> float:
    import timm

    def read(index):
        return cv2.imread(str(folder / f"{index}.jpg"))

    network = timm.create_model("resnet50", num_classes=2)
    return eager_rate(network, read, 224, frames, lambda output, _: output.softmax(1).numpy())


def pydicom_loop(path: Path) -> None:
    from pydicom.pixels import iter_pixels

    for _ in iter_pixels(path):
        pass


def transcode(source: Path, target: Path) -> None:
    """Decode and encode with the overlay's settings, and draw nothing."""
    with av.open(str(source)) as reader, av.open(str(target), "w") as writer:
        video = reader.streams.video[0]
        options = {"crf": "20", "preset": "veryfast", "bf": "0"}
        stream = writer.add_stream("libx264", video.average_rate, options)
        decoder, encoder = video.codec_context, stream.codec_context
        encoder.width, encoder.height = decoder.width, decoder.height
        decoder.thread_type = encoder.thread_type = "AUTO"
        for frame in reader.decode(video):
            frame.pict_type = av.video.frame.PictureType.NONE
            writer.mux(stream.encode(frame))
        writer.mux(stream.encode())

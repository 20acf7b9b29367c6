"""Makes audio files as other programs write them."""

import io

import av
import numpy as np
import soundfile


def with_soundfile(samples, rate, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, **options)
    return file.getvalue()


def with_ffmpeg(samples, rate, muxer, codec, layout="mono", **options):
    file = io.BytesIO()
    with av.open(file, "w", muxer, container_options=options) as media:
        track = media.add_stream(codec, 48_000, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        media.mux(track.encode(frame))
        media.mux(track.encode(None))
    return file.getvalue()

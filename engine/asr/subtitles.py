"""A transcript as SubRip or WebVTT cues."""

import html
from collections.abc import Sequence

from antiphon.engine.asr.recording import Passage


def to_srt(passages: Sequence[Passage]) -> str:
    return "".join(
        f"{number}\n{_span(passage, ',')}\n{_line(passage).replace('-->', '->')}\n\n"
        for number, passage in enumerate(passages, 1)
    )


def to_vtt(passages: Sequence[Passage]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_span(passage, '.')}\n{html.escape(_line(passage), quote=False)}\n\n"
        for passage in passages
    )


def _line(passage: Passage) -> str:
    # A blank line would end the cue.
    return " ".join(passage.text.split())


def _span(passage: Passage, decimal_mark: str) -> str:
    def stamp(time_s: float) -> str:
        seconds, ms = divmod(round(time_s * 1000), 1000)
        return (
            f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{ms:03}"
        )

    return f"{stamp(passage.start_s)} --> {stamp(passage.end_s)}"

"""Fits the odds that a pause ends a turn, and prints the curve of cut-ins against the wait.

    python -m training.turns.ends DATA    # a folder with clones of the sets in docs/contributing.md

Every third conversation is kept unseen, and the curve is theirs. The chat model's scores take some
minutes, and are kept in DATA.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import anyio
import click

from antiphon.engine.compute import at_once
from antiphon.engine.llm.base import ChatRequest, Message
from antiphon.engine.loading import open_compute
from antiphon.engine.loading.plugins import open_backend
from antiphon.engine.settings import EngineSettings
from antiphon.engine.turns.cues import Evidence, cues_of
from antiphon.engine.turns.end_of_turn import ruled_wait, semantic_wait
from antiphon.engine.turns.habits import Habits
from antiphon.engine.turns.tuning import TUNING
from training.turns import logistic, pauses
from training.turns.pauses import ENGLISH, Pause

SPOKEN = ("patient", "doctor")
SCALES = (0.3, 0.45, 0.6, 0.8, 1.0, 1.25, 1.5, 2.0)
Case = tuple[Pause, Evidence]


def read_cases(data: Path) -> list[Case]:
    found = [
        *pauses.primock(data / "primock57"),
        *pauses.star(data / "STAR", talks=150),
        *pauses.snips(data / "nlu-benchmark", count=500),
    ]
    found += pauses.cut_questions(found, count=400)
    cache = data / "completeness.json"
    scores = json.loads(cache.read_text()) if cache.exists() else {}
    if unscored := [pause.text for pause in found if pause.text not in scores]:
        scores |= anyio.run(_completeness, unscored)
        cache.write_text(json.dumps(scores))
    return list(_with_evidence(found, scores))


async def _completeness(texts: list[str]) -> dict[str, float]:
    settings = EngineSettings()
    with open_compute(settings) as compute:
        async with open_backend("llm", "onnx", settings, compute) as model:
            scorer = model.open().scorer
            return {
                text: await scorer.of(ChatRequest("", (Message("user", text),)), at_once)
                for text in texts
            }


def _with_evidence(found: list[Pause], scores: dict[str, float]) -> Iterator[Case]:
    speakers: dict[tuple[str, int], Habits] = defaultdict(Habits)
    for pause in found:
        habits = speakers[pause.source, pause.talk]
        score = scores[pause.text]
        yield (
            pause,
            Evidence(pause.text, score, question=pause.question, hesitancy=habits.hesitancy),
        )
        # A cut that was made here tells nothing of the speaker.
        if pause.source != "question":
            (habits.went_on if pause.went_on else habits.ended)()


def fit(cases: list[Case]) -> dict[str, float]:
    """Each source counts as much as any other, whatever its size."""
    # Words that break off never reach the model. A lone "yes" teaches it about "yeah" and "sure".
    cases = [case for case in cases if (ruled_wait(case[1], ENGLISH) or 0) < TUNING.doubtful_s]
    sizes = Counter(pause.source for pause, _ in cases)
    return logistic.fit(
        [cues_of(evidence, ENGLISH) for _, evidence in cases],
        [not pause.went_on for pause, _ in cases],
        [len(cases) / len(sizes) / sizes[pause.source] for pause, _ in cases],
    )


def judge(cases: list[Case], wait: Callable[[Evidence], float]) -> tuple[float, float]:
    """The share of pauses in which the speaker is cut off, and the median wait at real ends."""
    cut = [wait(evidence) < pause.length_s for pause, evidence in cases if pause.length_s]
    waits = [wait(evidence) for pause, evidence in cases if not pause.went_on]
    return sum(cut) / len(cut), median(waits)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    cases = read_cases(data)
    weights = fit([case for case in cases if case[0].talk % 3])
    logistic.save("end_of_turn", weights)
    click.echo(weights)

    def wait(evidence: Evidence) -> float:
        return semantic_wait(evidence, ENGLISH, weights)

    unseen = [case for case in cases if case[0].talk % 3 == 0 and case[0].source in SPOKEN]
    went_on = sum(pause.went_on for pause, _ in unseen)
    click.echo(f"Unseen: {went_on} pauses and {len(unseen) - went_on} ends")
    for scale in SCALES:
        cut_ins, wait_s = judge(unseen, lambda each, scale=scale: scale * wait(each))
        names = [name for name, value in TUNING.eagerness.items() if value == scale]
        click.echo(f"x{scale:<5} cut-ins {cut_ins:.2f}  wait {wait_s:.2f} s  {' '.join(names)}")


if __name__ == "__main__":
    main()

"""Searches an agent's passages.

A few are picked by meaning, which finds the one on pets for "Can I bring my dog?", and a few by
their words (BM25), which finds a name that the embedder has never seen. The ranker then reads each.
"""

import logging
from collections.abc import Sequence
from functools import lru_cache, partial

import bm25s
import numpy as np

from antiphon.engine.compute import Compute, Due
from antiphon.engine.knowledge.models import SearchModels
from antiphon.engine.knowledge.passages import passages_of, sentences_of
from antiphon.engine.llm.base import Excerpt, Found

# The package sets its own logger to print every step.
logging.getLogger("bm25s").setLevel(logging.WARNING)

_BY_MEANING = 4
_BY_WORDS = 2
_MOST_PASSAGES = 3
_LONGEST_QUESTION = 300
# A passage's score is its cosine plus this share of the ranker's score. The limits after it were
# chosen on the tuning questions of benchmarks/knowledge.
_RANKER_WEIGHT = 0.04
_GOOD = 0.15
_SURE = 0.3
_CLOSE_BEHIND = 0.2
_LIKE_A_RIVAL = 0.5
"""A cosine."""
_ABOUT_THE_CALL = (
    "How are you?",
    "Hello, can you hear me?",
    "Are you still there?",
    "Who am I speaking to?",
    "Are you a real person or a robot?",
    "What can you help me with?",
    "Can I ask you a question?",
    "Sorry, could you say that again?",
    "What do you mean?",
    "Are you sure?",
    "What is my name?",
    "What did I just tell you?",
    "Thank you, that's great.",
)
"""A question nearer to one of these than to any passage is not one for the documents."""


class Index:
    def __init__(
        self, passages: Sequence[Excerpt], instructions: str, models: SearchModels, compute: Compute
    ) -> None:
        """Blocks while it reads the passages. With none, it only tells small talk apart."""
        self._passages = passages
        self._models = models
        self._compute = compute
        # A passage is found by its title, by its whole text, or by any one of its sentences.
        keys = [
            (number, key)
            for number, each in enumerate(passages)
            for key in dict.fromkeys([each.title, each.quoted, *sentences_of(each.text)])
            if key
        ]
        self._owners = np.array([number for number, _ in keys], np.intp)
        self._vectors = np.array([models.embed(key) for _, key in keys])
        own = [line for each in passages_of(instructions) for line in sentences_of(each.text)]
        self._rivals = [models.embed(each) for each in (*own, *_ABOUT_THE_CALL)]
        self._words = bm25s.BM25()
        if passages:
            self._words.index(_words([each.quoted for each in passages]), show_progress=False)
        self._embed_once = lru_cache(maxsize=256)(models.embed)
        # One turn may ask twice: for its draft, and for its reply.
        self._find_once = lru_cache(maxsize=64)(self._find)

    async def search(self, question: str, due: Due, rivals: tuple[str, ...] = ()) -> Found:
        find = partial(self._find_once, question[-_LONGEST_QUESTION:], rivals)
        return await self._compute.run(find, due)

    def _find(self, question: str, rivals: tuple[str, ...]) -> Found:
        vector = self._models.embed(question)
        rival = max(each @ vector for each in (*self._rivals, *map(self._embed_once, rivals)))
        if not self._passages:
            return Found(is_for_documents=bool(rival < _LIKE_A_RIVAL))
        meaning = np.zeros(len(self._passages), np.float32)
        # einsum keeps to this thread, where a matrix product would start a pool of its own.
        np.maximum.at(meaning, self._owners, np.einsum("kd,d->k", self._vectors, vector))
        if rival >= max(_LIKE_A_RIVAL, meaning.max()):
            return Found(is_for_documents=False)
        picked = list(np.argsort(-meaning)[:_BY_MEANING])
        if words := _words([question])[0]:
            matches = self._words.get_scores(words)
            picked += [each for each in np.argsort(-matches)[:_BY_WORDS] if matches[each]]
        cosines = {self._passages[number]: float(meaning[number]) for number in picked}
        scores = {
            passage: cosine + _RANKER_WEIGHT * self._models.rank(question, passage.quoted)
            for passage, cosine in cosines.items()
        }
        best = sorted(scores, key=scores.__getitem__, reverse=True)[:_MOST_PASSAGES]
        least = max(_GOOD, scores[best[0]] - _CLOSE_BEHIND)
        good = tuple(passage for passage in best if scores[passage] >= least)
        return Found(good, is_sure=scores[best[0]] >= _SURE)


def _words(texts: list[str]) -> list[list[str]]:
    words: list[list[str]] = bm25s.tokenize(texts, return_ids=False, show_progress=False)
    return words

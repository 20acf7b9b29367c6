"""Follows the caller's voice, and tells it from other voices in the room.

The caller is whoever said the words so far. Speech at about their level is "near", and is always
taken for theirs. Fainter speech is "doubtful": it counts as the caller's until there is enough of
it to compare its timbre with theirs. If it then sounds like someone else, such as a television, it
is "disowned": its frames are taken out of the utterance, and the room counts as talking. While the
room talks, only speech that stands out above it is the caller's.

`Room` names the states, and lists the ways between them. All times are counts of frames.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

import numpy as np

from antiphon.engine.audio.timbre import timbre_distance
from antiphon.engine.audio.vad import frames_in
from antiphon.engine.session.hearing.front_end import ScoredFrame

# Decibels under the caller's level.
_NEAR = 5
_FAINT = 11
_SOFT = 13.5
"""The timbre thresholds below are for speech that is this far under the caller's level."""
_DISTANT = 18
"""No caller who means to interrupt is this quiet."""
_HIGHEST_BAR = 3
"""However loud the room is, speech this close to the caller's level counts as theirs."""

_ROOM_PEAKS = 11
"""How far a voice's loudest syllables rise above its level, in decibels."""
_GOING_ON = 4
"""How much lower the bar is for speech that has begun."""

_MEMORY = frames_in(5)
_TAIL = frames_in(0.16)
"""A last syllable fades for this long."""
_BETWEEN_SYLLABLES = frames_in(0.35)
_ENOUGH_TO_JUDGE = frames_in(0.32)
_JUDGE_EVERY = frames_in(0.13)
_MOST_JUDGED = frames_in(2)
_SURE = frames_in(0.8)
# How far its timbre must be from the caller's for faint speech to be someone else's. Each pair has
# lengths in frames, and the threshold at each length. The threshold is high for short speech, which
# can sound unlike its own speaker, and highest after a breath, when no reply is playing.
_UNLIKE_OVER_A_REPLY = ([_ENOUGH_TO_JUDGE, _SURE], [15.0, 12.5])
_UNLIKE_AFTER_A_BREATH = ([_ENOUGH_TO_JUDGE, _SURE], [18.5, 13.8])
# People seldom drop their voice in mid-phrase, so a smaller difference is enough there.
_UNLIKE_IN_MID_PHRASE = ([_ENOUGH_TO_JUDGE, _SURE, _MOST_JUDGED], [14.5, 12.3, 8.5])
# A faint voice right after a turn is seldom the caller, who has had no time to move away.
_UNLIKE_JUST_AFTER_A_TURN = ([_ENOUGH_TO_JUDGE, _SURE], [9.5, 8.5])
_UNLIKE_PER_DECIBEL = 0.5
"""The threshold falls by this much for each decibel by which the speech is fainter."""
_BREATH = frames_in(0.25)
_JUST_AFTER = frames_in(1.5)
_WAITS_FOR_AN_ANSWER = frames_in(2)
_ROOM_FALLS_QUIET = frames_in(10)
_A_SILENCE = frames_in(1)


class Room(Enum):
    """What is known of faint voices."""

    QUIET = auto()
    """There is none. One that is disowned leads to TALKING, or over a reply to TALKING_ON."""
    TALKING = auto()
    """One has spoken. If it soon falls silent and waits, it leads to ADDRESSING_US."""
    TALKING_ON = auto()
    """It has talked over the assistant, so it wants no answer. A long silence leads to QUIET."""
    ADDRESSING_US = auto()
    """Its next words count as the caller's, unless a reply is playing. A turn leads to QUIET."""


@dataclass(frozen=True)
class Attended:
    is_room: bool = False
    """This frame is no part of the caller's speech."""
    disowned: int = 0
    """How many frames before this one were taken for the caller's, and now prove to be the room's.
    """


class Attention:
    """Learns the level and timbre of the caller's voice, and says of each frame whose it is."""

    def __init__(self) -> None:
        self.follows_new_voices = False
        self._earlier: deque[ScoredFrame] = deque(maxlen=_MEMORY)
        """The voiced frames of the caller's latest turns."""
        self._current: deque[ScoredFrame] = deque(maxlen=_MEMORY)
        """The voiced frames of the open utterance, up to the last one near the caller's level."""
        self._doubtful: deque[ScoredFrame] = deque(maxlen=_MEMORY)
        """The faint voiced frames that have followed, which may yet prove to be someone else's."""
        self._known: list[ScoredFrame] = []
        """The frames from which the caller's level and timbre are measured."""
        self._level: float | None = None
        self._last_turn_level = np.inf
        self._room: deque[ScoredFrame] = deque(maxlen=_MEMORY)
        """The room's latest speech. Empty unless it is talking."""
        self._state = Room.QUIET
        self._previous_level = -np.inf
        self._took_a_breath = False
        self._unjudged = 0
        self._now = 0
        # When each of these was last so.
        self._voice_at = 0
        self._near_at = self._turn_at = self._reply_at = -_MEMORY

    @property
    def _since_near(self) -> int:
        return self._now - self._near_at

    def hear(self, frame: ScoredFrame, voiced: bool, over_reply: bool) -> Attended:
        # A level counts once it has lasted for two frames, which a click does not.
        level = min(frame.level, self._previous_level)
        self._previous_level = frame.level
        self._now += 1
        if over_reply:
            self._reply_at = self._now
        if voiced:
            breaks_a_silence = self._now - self._voice_at > _A_SILENCE and not over_reply
            if breaks_a_silence and self.follows_new_voices and not self._current:
                self._enter(Room.ADDRESSING_US)
            self._voice_at = self._now
        else:
            self._hear_quiet()
        if voiced and (self._level is None or level >= self._bar(self._level)):
            self._hear_near(frame)
        elif self._state in (Room.TALKING, Room.TALKING_ON):
            return self._hear_talking_room(frame, voiced, over_reply)
        elif voiced and self._level is not None:
            return self._hear_doubtful(frame, self._level, over_reply)
        return Attended()

    def hear_nothing(self, seconds: float) -> None:
        """The client sent no audio for this long, as some do between the caller's turns."""
        for _ in range(min(frames_in(seconds), _ROOM_FALLS_QUIET)):
            self._now += 1
            self._hear_quiet()

    def words_heard(self) -> None:
        """Learns the caller's voice from the open utterance, now that it is known to hold words."""
        self._learn([*self._earlier, *self._current])

    def utterance_ended(self, was_turn: bool) -> None:
        if was_turn:
            turn = [*self._current, *self._doubtful]
            if len(turn) >= _ENOUGH_TO_JUDGE:
                self._last_turn_level = _level_of(turn)
                self._turn_at = self._now
                is_new = self._earlier and _level_of(turn) < _level_of(self._earlier) - _FAINT
                if is_new and self.follows_new_voices:
                    self._earlier.clear()
            self._earlier += turn
            self._doubtful.clear()
            if self._state is Room.ADDRESSING_US:
                self._enter(Room.QUIET)
        self._current.clear()
        self._learn(list(self._earlier))

    def _enter(self, state: Room) -> None:
        self._state = state
        if state in (Room.QUIET, Room.ADDRESSING_US):
            self._room.clear()

    def _learn(self, frames: list[ScoredFrame]) -> None:
        self._known = frames[-_MEMORY:]
        self._level = _level_of(self._known) if frames else None

    def _bar(self, caller: float) -> float:
        """The level from which speech counts as the caller's, with no look at its timbre."""
        if not self._room:
            return caller - _NEAR
        bar = min(max(_level_of(self._room) + _ROOM_PEAKS, caller - _FAINT), caller - _HIGHEST_BAR)
        return bar - _GOING_ON if self._since_near <= _BETWEEN_SYLLABLES else bar

    def _hear_near(self, frame: ScoredFrame) -> None:
        self._current += [*self._doubtful, frame]
        self._doubtful.clear()
        self._near_at = self._now
        self._took_a_breath = False

    def _hear_quiet(self) -> None:
        quiet = self._now - self._voice_at
        if quiet == _BREATH and len(self._doubtful) < _ENOUGH_TO_JUDGE + _TAIL:
            # So far there is only the fading end of the caller's last word.
            if self._current:
                self._current += self._doubtful
                self._doubtful.clear()
            self._took_a_breath = True
        # A faint voice that speaks briefly and then waits is probably talking to us. The caller may
        # have moved away, or handed the phone to someone who speaks softly.
        spoke_briefly = self._state is Room.TALKING and len(self._room) < _MEMORY
        if spoke_briefly and quiet == _WAITS_FOR_AN_ANSWER:
            self._enter(Room.ADDRESSING_US)
        elif quiet == _ROOM_FALLS_QUIET and self._state is not Room.ADDRESSING_US:
            self._enter(Room.QUIET)

    def _hear_talking_room(self, frame: ScoredFrame, voiced: bool, over_reply: bool) -> Attended:
        if self._since_near <= _BETWEEN_SYLLABLES:
            return Attended()
        if voiced:
            self._room.append(frame)
        if voiced and over_reply:
            self._enter(Room.TALKING_ON)
        just_ended = self._since_near == _BETWEEN_SYLLABLES + 1
        return Attended(is_room=True, disowned=_BETWEEN_SYLLABLES - _TAIL if just_ended else 0)

    def _hear_doubtful(self, frame: ScoredFrame, caller: float, over_reply: bool) -> Attended:
        self._doubtful.append(frame)
        self._unjudged += 1
        distant = over_reply and not self._current and _level_of(self._doubtful) < caller - _DISTANT
        stretch = list(islice(self._doubtful, 0 if self._took_a_breath else _TAIL, None))
        due = self._unjudged >= _JUDGE_EVERY and len(stretch) >= _ENOUGH_TO_JUDGE
        if not due or (self._state is Room.ADDRESSING_US and not over_reply):
            return Attended(is_room=distant)
        self._unjudged = 0
        if not (distant or self._is_someone_else(stretch[-_MOST_JUDGED:], caller, over_reply)):
            return Attended()
        self._room += stretch
        self._enter(Room.TALKING_ON if over_reply else Room.TALKING)
        self._doubtful.clear()
        return Attended(is_room=True, disowned=self._since_near - 1 - _TAIL)

    def _is_someone_else(self, stretch: list[ScoredFrame], caller: float, over_reply: bool) -> bool:
        # Measure the drop from the quietest level that the caller has just used, in this utterance
        # or in a turn that ended a moment ago. Otherwise a caller who has begun to speak softly
        # would be taken for the room.
        if self._now - self._turn_at - len(self._doubtful) <= _JUST_AFTER:
            caller = min(caller, self._last_turn_level)
        if len(self._current) >= _ENOUGH_TO_JUDGE:
            caller = min(caller, _level_of(self._current))
        drop = caller - _level_of(stretch)
        if drop < _FAINT:
            return False
        known, new = (np.stack([frame.audio for frame in each]) for each in (self._known, stretch))
        lengths, distances = _UNLIKE_IN_MID_PHRASE
        # A voice that began only once the reply was over is taking its turn, however soon that is.
        waited = len(self._doubtful) <= self._now - self._reply_at < self._since_near
        if not (self._current or waited) and self._since_near - len(self._doubtful) <= _JUST_AFTER:
            lengths, distances = _UNLIKE_JUST_AFTER_A_TURN
        elif self._took_a_breath:
            lengths, distances = _UNLIKE_OVER_A_REPLY if over_reply else _UNLIKE_AFTER_A_BREATH
        unlike = np.interp(len(stretch), lengths, distances)
        return bool(timbre_distance(known, new) > unlike - _UNLIKE_PER_DECIBEL * (drop - _SOFT))


def _level_of(frames: Iterable[ScoredFrame]) -> float:
    """The level of a voice is that of its louder frames, the vowels."""
    ordered = sorted(frame.level for frame in frames)
    return ordered[len(ordered) * 3 // 4]

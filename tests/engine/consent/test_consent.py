from hypothesis import given
from hypothesis import strategies as st

from antiphon.engine.consent import Turn, consented

NAMES = ("day", "people", "name")
ALL = frozenset(NAMES)
READ_BACK = Turn("agent", states=ALL, asks=True)
YES = Turn("caller", agrees=True)

some_names = st.frozensets(st.sampled_from(NAMES))
turns = st.builds(
    Turn,
    st.sampled_from(["caller", "agent", "agent", "tool"]),
    some_names,
    st.one_of(st.just(frozenset()), some_names),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
endings = st.sampled_from([[], [Turn("agent", asks=True), YES]])


def test_a_yes_to_a_whole_read_back_is_consent():
    assert consented(ALL, [READ_BACK, YES])


def test_a_correction_needs_only_the_changed_value_read_again():
    first = Turn("agent", ALL - {"people"}, frozenset({"people"}), asks=True)
    correction = Turn("caller", frozenset({"people"}), agrees=True)
    assert not consented(ALL, [first, correction])
    assert consented(ALL, [first, correction, Turn("agent", frozenset({"people"}), asks=True), YES])


def test_one_yes_is_good_for_one_call():
    assert not consented(ALL, [READ_BACK, YES, Turn("tool")])
    assert not consented(ALL, [READ_BACK, YES, Turn("tool"), YES])


@given(st.lists(turns, max_size=8), endings)
def test_no_order_of_turns_lets_an_unheard_value_through(start, ending):
    history = start + ending
    if consented(ALL, history):
        *_, question, answer = history
        assert (question.speaker, question.asks) == ("agent", True)
        assert (answer.speaker, answer.agrees, answer.early) == ("caller", True, False)
        for name in NAMES:
            changed = [at for at, turn in enumerate(history) if name in turn.contradicts]
            since = history[max(changed, default=-1) + 1 :]
            assert any(turn.speaker == "agent" and name in turn.states for turn in since)

from antiphon.engine.compute.load import Load, Shedding
from antiphon.engine.compute.priority import (
    ahead_of_playback,
    caller_waits,
    stepped_back,
    when_idle,
)


class Clock:
    at = 0.0

    def now(self):
        return self.at


def work(clock, shares, lane_share, seconds, spare=False):
    for _ in range(seconds):
        clock.at += 1
        for share in shares:
            share.used(lane_share, spare)


def test_more_calls_shed_guesses_then_partials_then_calls():
    load = Load(call_cost=0.05, now=Clock().now)
    levels = []
    for _ in range(20):
        load.join()
        levels.append(load.shedding)
    assert levels == sorted(levels) and set(levels) == set(Shedding)


def test_a_slow_machine_still_takes_two_calls_and_sheds_nothing_for_one():
    load = Load(call_cost=5, now=Clock().now)
    load.join()
    assert load.shedding is Shedding.NOTHING
    second = load.join()
    assert load.shedding is Shedding.CALLS
    load.leave(second)
    assert load.shedding is Shedding.NOTHING


def test_the_cost_of_a_call_is_learned_and_idle_calls_leave_their_room():
    load = Load(call_cost=0.01, now=(clock := Clock()).now)
    shares = [load.join() for _ in range(4)]
    assert load.shedding is Shedding.NOTHING
    work(clock, shares, 0.25, seconds=30)
    assert 0.2 < load.call_cost < 0.25 and load.shedding is Shedding.CALLS
    clock.at += 20
    assert load.shedding is Shedding.NOTHING


def test_spare_work_makes_no_call_greedy_and_no_server_full():
    load = Load(now=(clock := Clock()).now)
    shares = [load.join(), load.join()]
    work(clock, shares, 1, seconds=60, spare=True)
    assert not shares[0].greedy and load.shedding is Shedding.NOTHING


def test_a_call_that_takes_a_whole_lane_is_greedy_until_it_lets_up():
    load = Load(now=(clock := Clock()).now)
    live, greedy = load.join(), load.join()
    for _ in range(60):
        work(clock, [live], 0.2, seconds=1)
        greedy.used(0.8, spare=False)
    assert greedy.greedy and not live.greedy and load.shedding < Shedding.CALLS
    work(clock, [greedy], 0.1, seconds=15)
    assert not greedy.greedy


def test_audio_far_ahead_of_the_clock_is_greedy_and_a_stall_of_the_network_is_not():
    share = Load(now=(clock := Clock()).now).join()
    share.sent_audio(8)
    for _ in range(100):
        clock.at += 0.2
        share.sent_audio(0.2)
    assert not share.greedy
    share.sent_audio(3600)
    assert share.greedy
    clock.at += 11
    assert not share.greedy


def test_callers_who_wait_keep_their_order_behind_speech_that_is_running_dry():
    clock = Clock()
    first = caller_waits(clock.now)
    clock.at += 0.5
    second = caller_waits(clock.now)
    clock.at += 0.9
    running_dry = ahead_of_playback(clock.at, 0.3)
    assert running_dry < first.urgency() < second.urgency() < when_idle.urgency()
    clock.at += 5
    assert first.urgency() < caller_waits(clock.now).urgency() < stepped_back(clock.at)


def test_an_answer_is_long_by_its_work_and_does_not_make_the_server_look_full():
    load = Load(call_cost=0.1, now=(clock := Clock()).now)
    queued, prefilling = load.join(), load.join()
    for _ in range(40):
        clock.at += 0.1
        prefilling.used(0.1, spare=False, answer=True)
    queued.used(0.1, spare=False, answer=True)
    assert prefilling.long_answer and not queued.long_answer
    assert load.call_cost < 0.13


def test_from_the_third_on_calls_open_apart():
    load = Load(call_cost=0.1, now=(clock := Clock()).now)
    waits = []
    for apart_s in (0, 0, 0.2, 2, 0):
        waits.append(load.next_call_in_s)
        clock.at += waits[-1]
        load.join().sent_audio(14)
        clock.at += apart_s
    assert [round(wait_s, 2) for wait_s in waits] == [0, 0, 1.6, 1.4, 0]


def test_a_short_call_costs_its_work_over_its_whole_length():
    load = Load(now=(clock := Clock()).now)
    for _ in range(100):
        share = load.join()
        work(clock, [share], 0.5, seconds=1)
        clock.at += 4
        load.leave(share)
    assert 0.06 < load.call_cost < 0.1


def test_calls_that_are_mute_or_dropped_keep_no_caller_out():
    load = Load(call_cost=5, now=(clock := Clock()).now)
    shares = [load.join() for _ in range(3)]
    work(clock, shares, 0.1, seconds=1, spare=True)
    assert load.shedding is Shedding.NOTHING
    for share in shares:
        share.sent_audio(0.2)
    assert load.shedding is Shedding.CALLS
    work(clock, shares, 0.3, seconds=5)
    for share in shares:
        share.attached = False
    assert load.shedding is Shedding.NOTHING

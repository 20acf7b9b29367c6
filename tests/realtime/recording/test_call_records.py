"""What `--record-dir` keeps, and what `antiphon inspect` makes of it."""

import errno
import os
import shutil
import threading
import time
import tracemalloc
import wave
from pathlib import Path

import anyio
import numpy as np
import pytest
import soundfile
import soxr
from click.testing import CliRunner

from antiphon.cli.main import main
from antiphon.engine.audio.pcm import AudioFormat
from antiphon.engine.llm.base import ToolCall
from antiphon.engine.session.commands import AppendAudio
from antiphon.realtime.recording import recorder
from antiphon.realtime.recording.directory import delete_expired
from antiphon.realtime.recording.entries import without_cards
from antiphon.realtime.recording.files import CallFiles, open_call_files
from antiphon.realtime.recording.format import RATE, read_recording
from tests.doubles.caller import AUDIO, CALLED, DONE, DUPLEX, calling, tool_result
from tests.doubles.stages import COUNT, replying, tones, words_in
from tests.doubles.virtual_time import on_virtual_time
from tests.realtime.sockets import dial, eventually
from tests.server_process import server_process

# Written by the first release that recorded calls. Never change it: add another beside it.
VERSION_1 = Path(__file__).with_name("version_1")
STEM = "20261226T094413Z-sess_53f8a4d8ab6fbc00dd0a"


def recording_to(folder):
    return {"record_dir": folder, "record_keep_days": 0}


def the_recording(folder):
    for thread in threading.enumerate():
        if thread.name == "antiphon-recorder":
            thread.join(30)
    (call,) = folder.iterdir()
    return read_recording(call)


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)])


def span_s(track):
    loud = np.flatnonzero(np.abs(track) > 0.05)
    return loud[0] / RATE, loud[-1] / RATE


@on_virtual_time
async def test_the_audio_is_the_call_as_it_was_heard(tmp_path):
    options = {"settings": recording_to(tmp_path), "turn_taking": {"lead_ms": 20_000}}
    async with calling(replying(COUNT), **options) as caller:
        await anyio.sleep(1)
        await caller.say("count please")
        began = await caller.until(AUDIO)
        await anyio.sleep(2)
        end = await caller.say("stop")
        await anyio.sleep(5)
        length_s = caller.now()
    recording = the_recording(tmp_path)
    audio, rate = soundfile.read(recording.folder / "audio.wav", dtype="float32")
    assert (rate, len(audio) / rate) == (RATE, pytest.approx(length_s, abs=0.05))
    assert words_in(soxr.resample(audio[:, 0], RATE, 16_000)) == ["count", "please", "stop"]
    assert span_s(audio[:, 0]) == pytest.approx((1, end), abs=0.05)
    stopped = caller.seen("input_audio_buffer.speech_started")[1]
    assert span_s(audio[:, 1]) == pytest.approx((began["at"], stopped["at"]), abs=0.02)
    heard = " ".join(COUNT.split()[: round((stopped["at"] - began["at"]) / 0.3)])
    assert f"assistant  {heard} [cut short]" in inspect(recording.folder).output
    assert recording.folder.stat().st_mode & 0o077 == 0


@on_virtual_time
async def test_a_reply_whose_every_word_was_played_is_not_shown_as_cut_short(tmp_path):
    async with calling(replying("Hello there."), DUPLEX, settings=recording_to(tmp_path)) as caller:
        await caller.say("hello")
        done = await caller.until(DONE)
        item_id = done["response"]["output"][0]["id"]
        await caller.send(
            "conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=590
        )
        await anyio.sleep(1)
    recording = the_recording(tmp_path)
    assert "cut" in [entry["type"] for entry in recording.entries]
    assert "assistant  Hello there.\n" in inspect(recording.folder).output


@on_virtual_time
async def test_speech_sent_faster_than_real_time_is_kept_whole_and_before_its_reply(tmp_path):
    words = "alpha bravo charlie delta " * 10
    options = {"settings": recording_to(tmp_path), "microphone": False}
    async with calling(path=DUPLEX, sample_rate_hz=8000, **options) as caller:
        await caller.append(tones(words, 8000))
        await caller.until(DONE)
    audio = the_recording(tmp_path).audio()
    assert words_in(soxr.resample(audio[:, 0], RATE, 16_000)) == words.split()
    assert span_s(audio[:, 1])[0] > span_s(audio[:, 0])[1]


@on_virtual_time
async def test_inspect_shows_turns_tools_timings_and_decisions(tmp_path):
    script = replying(["Let me see.", ToolCall("a", "look", "{}")], "Sunny.")
    async with calling(script, settings=recording_to(tmp_path / "calls")) as caller:
        await caller.say("the weather please")
        await caller.until(CALLED)
        await anyio.sleep(2)
        await caller.send("conversation.item.create", item=tool_result("a", "Sun\x1b[2J\nny"))
        await caller.request("response.create", DONE)
        await anyio.sleep(1)
    folder = the_recording(tmp_path / "calls").folder
    result = inspect(folder, "--decisions", "--picture", tmp_path / "call.png")
    for text in (
        *("caller     the weather please", "end_turn: turn_over", "assistant  Let me see."),
        *("look({})", "result     Sun [2J ny", "tool 20", "end        disconnected"),
        "########",
    ):
        assert text in result.output
    assert (tmp_path / "call.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("trouble", ["full", "stalled"])
@on_virtual_time
async def test_trouble_with_the_disk_ends_the_recording_and_not_the_call(
    trouble, tmp_path, monkeypatch
):
    call_over, tried = threading.Event(), threading.Event()

    def write(*_, **__):
        tried.set()
        if trouble == "full":
            raise OSError(errno.ENOSPC, "No space left on device")
        call_over.wait(30)

    monkeypatch.setattr(CallFiles, "write_audio", write)
    monkeypatch.setattr(recorder, "_MOST_WAITING_BYTES", 50_000 if trouble == "stalled" else 2**30)
    async with calling(settings=recording_to(tmp_path)) as caller:
        assert tried.wait(30)
        await caller.say("what time is it")
        await caller.until(DONE)
    call_over.set()
    assert the_recording(tmp_path).header["version"] == 1 and caller.statuses() == ["completed"]
    assert caller.server.metric("errors_total", stage="recording") == 1


@pytest.mark.anyio
async def test_a_killed_server_leaves_readable_files(tmp_path):
    command = ("-m", "tests.realtime.scripted_server")
    env = {"PYTHONPATH": str(Path(__file__).parents[3])}
    with server_process("--record-dir", tmp_path, command=command, env=env) as server:
        async with dial(server.ws_url) as caller:
            await caller.speak("hello")
            await caller.until(DONE)
            (folder,) = tmp_path.iterdir()
            await eventually(lambda: (folder / "audio.wav").stat().st_size > 4 * RATE)
            server.process.kill()
    with wave.open(str(folder / "audio.wav")) as audio:
        assert audio.getnchannels() == 2 and audio.getnframes() > 0
    output = inspect(folder).output
    assert "Swordfish is ready." in output and "cut off" in output


def test_a_record_dir_that_cannot_be_written_stops_the_start(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(main, ["serve", "--port=0", f"--record-dir={tmp_path}/file/calls"])
    assert result.exit_code == 1 and "cannot write to --record-dir" in result.output


def test_a_recording_of_version_1_opens_whole():
    recording = read_recording(VERSION_1)
    assert words_in(soxr.resample(recording.audio()[:, 0], RATE, 16_000)) == ["hello"]
    output = inspect(VERSION_1 / "audio.wav").output
    for text in ("caller     hello", "assistant  Hi.", 'look({"at": "café"})', "result     Sunny"):
        assert text in output


@pytest.mark.parametrize(
    ("damage", "exit_code", "message"),
    [
        (lambda text: text[:-9], 0, "cut off"),
        (lambda text: text + '{"at_s": 1, "type": "from_the_future"}\n', 0, "caller     hello"),
        (lambda text: text.replace('"version": 1', '"version": 2'), 1, "upgrade Antiphon"),
        (lambda text: text.replace("\n", "\nnonsense\n", 1), 1, "line 2"),
        (lambda text: text.replace('"role"', '"part"'), 1, "damaged"),
        *[
            (lambda text, at=at: text + f'{{"at_s": {at}, "type": "tool_call"}}\n', 1, "at_s")
            for at in ("-1e12", "1e999", "NaN", '"soon"', "null", "9" * 400)
        ],
        (lambda text: text + "[" * 100_000 + "\n", 1, "not a JSON object"),
        (lambda text: text + "x" * 2**24, 1, "bytes"),
        (lambda text: "", 1, "not the record of a call"),
    ],
)
def test_a_damaged_or_newer_record_is_read_or_refused_clearly(damage, exit_code, message, tmp_path):
    record = shutil.copytree(VERSION_1, tmp_path / "call") / "record.jsonl"
    record.write_text(damage(record.read_text("utf-8")), "utf-8")
    result = inspect(record.parent)
    assert result.exit_code == exit_code and message in result.output


def test_retention_deletes_only_old_recordings_and_nothing_else(tmp_path):
    def call(name, age_days):
        folder = shutil.copytree(VERSION_1, tmp_path / name)
        os.utime(folder / "record.jsonl", (time.time() - age_days * 86_400,) * 2)
        return folder

    old, recent = call(f"{STEM}-0a0a", 31), call(f"{STEM}-0b0b", 29)
    annotated, renamed = call(f"{STEM}-0c0c", 31), call("keep this", 31)
    (annotated / "notes.txt").touch()
    delete_expired(tmp_path, 30)
    assert not old.exists() and [file.name for file in annotated.iterdir()] == ["notes.txt"]
    assert (recent / "audio.wav").exists() and (renamed / "audio.wav").exists()


@on_virtual_time
async def test_an_id_is_free_again_while_its_recording_is_still_being_finished(
    tmp_path, monkeypatch
):
    finish = recorder.Recorder.finish

    async def slowly(self, reason):
        await anyio.sleep(1)
        await finish(self, reason)

    monkeypatch.setattr(recorder.Recorder, "finish", slowly)
    async with calling(path=DUPLEX, settings=recording_to(tmp_path), session_id="mine") as first:
        await first.request("session.close", "session.closed")
        async with first.server.call(DUPLEX, session_id="mine"):
            await anyio.sleep(10)
            assert first.server.app.state.switchboard.find("mine")


@pytest.mark.parametrize(
    "name",
    [
        f"{STEM}-0a0a-case-4711",
        f"{STEM}-0a0a-2027",
        f"{STEM}-0a0a_keep-beef",
        f"{STEM}-complaint-0a0a",
        "20261226T094413Z-complaint-0a0a",
        STEM.replace("2026", "2099") + "-0a0a",
    ],
)
def test_retention_leaves_a_renamed_folder_whatever_its_new_name(name, tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / name)
    delete_expired(tmp_path, -1000)
    assert (folder / "audio.wav").exists() and (folder / "record.jsonl").exists()


@on_virtual_time
async def test_a_new_recording_expires_only_under_the_very_name_that_it_was_given(tmp_path):
    async with calling(settings=recording_to(tmp_path)):
        pass
    folder = the_recording(tmp_path).folder
    digits = "4712" if folder.name.endswith("4711") else "4711"
    kept = shutil.copytree(folder, folder.with_name(folder.name[:-4] + digits))
    delete_expired(tmp_path, -1)
    assert list(tmp_path.iterdir()) == [kept]


@pytest.mark.parametrize("stall_s", [0.6, 2, 2.9, 8, 14])
@on_virtual_time
async def test_a_backlog_fills_the_gap_that_its_stall_left(stall_s, tmp_path):
    async with calling(settings=recording_to(tmp_path)) as caller:
        await anyio.sleep(1)
        caller.delay_next_s = stall_s
        await anyio.sleep(stall_s + 2)
        end = await caller.say("what time is it")
        began = await caller.until(AUDIO)
        await anyio.sleep(2)
    audio = the_recording(tmp_path).audio()
    wait_s = span_s(audio[:, 1])[0] - span_s(audio[:, 0])[1]
    assert wait_s == pytest.approx(began["at"] - end, abs=0.05 if stall_s < 10 else 0.3)


def test_a_long_append_is_recorded_and_inspected_in_little_memory(tmp_path):
    append = AppendAudio(bytes(8000 * 200), AudioFormat("ulaw", 8000))
    tracemalloc.start()
    try:
        with open_call_files(tmp_path / "call") as files:
            files.add(append, 0)
            files.write_audio(0, last=True)
        shutil.copy(VERSION_1 / "record.jsonl", tmp_path / "call")
        result = inspect(tmp_path / "call")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert " 3:00.0" in result.output and peak < 20 * 2**20


@pytest.mark.parametrize("cut_at", [0, 8, 18, 28])
def test_the_unheard_words_of_a_cut_reply_hold_no_card_number(cut_at):
    text = "That is 4111 1111 1111 1111, right?"
    entry = without_cards({"text": text[:cut_at], "unheard": text[cut_at:]})
    assert "4111 1111 1111 1111" not in entry["text"] + entry["unheard"]
    assert entry["unheard"].endswith("right?") == (cut_at != 18)

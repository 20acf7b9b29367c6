"""`antiphon say` and `antiphon transcribe`."""

import io
import json
import re

import pytest
import soundfile
from click.testing import CliRunner

from antiphon.cli.main import main

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: CliRunner().invoke(main, arguments, **options)


def test_what_is_said_can_be_transcribed(run):
    assert run("say", "Good", "morning, everyone.", "-o", "out/a.mp3", "--seed", "1").exit_code == 0
    assert soundfile.info("out/a.mp3").format == "MP3"
    heard = json.loads(run("transcribe", "out/a.mp3", "--format", "json").stdout)
    assert re.findall("[a-z]+", heard["text"].lower()) == ["good", "morning", "everyone"]


def test_audio_streams_to_standard_output_and_notes_stay_out_of_it(run):
    result = run("say", "Hello there.", "-o", "-", "--style", "sad")
    assert len(soundfile.read(io.BytesIO(result.stdout_bytes))[0]) > 12_000
    assert "instructions ignored" in result.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_prompt_gets_a_file(run, tmp_path, encoding):
    (tmp_path / "p.txt").write_bytes("Hi.\r\n \r\nThe café opens at nine.".encode(encoding))
    assert run("say", "--txt-prompts", "p.txt", "--output-dir", "out").exit_code == 0
    lengths = {path.name: soundfile.info(path).duration for path in (tmp_path / "out").iterdir()}
    assert sorted(lengths, key=lengths.get) == ["0001.wav", "0002.wav"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("say", "give either TEXT"),
        ("say --txt-prompts p.txt", "--output-dir"),
        ("say --txt-prompts p.txt --output-dir out", "line 2: not UTF-8"),
        ("say Hi -o a.doc", "cannot write .doc"),
        ("say Hi --voice nobody", "not a file, a folder or a name"),
        ("transcribe p.txt", "not in a supported audio format"),
    ],
)
def test_a_mistake_names_its_cause(run, tmp_path, arguments, cause):
    (tmp_path / "p.txt").write_bytes("Hi.\nCafé time.".encode("cp1252"))
    result = run(*arguments.split())
    assert result.exit_code != 0
    assert cause in result.stderr

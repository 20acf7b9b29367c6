import re
from pathlib import Path

import click
import pytest

from antiphon.cli.options import load_settings
from antiphon.engine.settings import EngineSettings
from antiphon.realtime.settings import ServerSettings

FILE = 'port = 1\nmax-sessions = 1\ndrain_s = 1\ninstructions = "Sé breve."\n'


def from_file(tmp_path, data, **flags):
    (tmp_path / "antiphon.toml").write_bytes(data)
    return load_settings(ServerSettings, {"config": tmp_path / "antiphon.toml", **flags})


def test_flags_win_over_variables_and_those_over_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_PORT", "2")
    monkeypatch.setenv("ANTIPHON_MAX_SESSIONS", "2")
    monkeypatch.setenv("ANTIPHON_ALLOW_HOSTS", "a.test, b.test")
    settings = from_file(tmp_path, FILE.encode(), port="3")
    assert (settings.port, settings.max_sessions, settings.drain_s) == (3, 2, 1)
    assert settings.allow_hosts == ("a.test", "b.test") and settings.host == "127.0.0.1"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_file_is_read_as_editors_save_it(tmp_path, encoding, newline):
    settings = from_file(tmp_path, FILE.replace("\n", newline).encode(encoding))
    assert settings.instructions == "Sé breve."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1", "prot.*did you mean port"),
        ('port = "high"', "port: .*integer"),
        ("port = ", "antiphon.toml.*(line 1|end of document)"),
        ("[server]\nport = 1", "at the top"),
        ('port = 1\nvoice = "é"', "line 2: not UTF-8"),
        ('profile = "big"', "no profile 'big'"),
        ('host = "0.0.0.0"', "--api-key"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(click.ClickException, match=cause):
        from_file(tmp_path, text.encode("cp1252"))


def test_a_command_without_a_server_takes_the_servers_file(tmp_path):
    (tmp_path / "antiphon.toml").write_text(FILE, "utf-8")
    settings = load_settings(EngineSettings, {"config": tmp_path / "antiphon.toml"})
    assert settings.instructions == "Sé breve."


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text("utf-8")
    listed = set(re.findall(r"`--([\w-]+)`", manual)) - {"config"}
    assert listed == {name.replace("_", "-") for name in ServerSettings.model_fields}

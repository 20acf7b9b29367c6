"""What each release made public is still there, in the same place and with the same arguments."""

import json
from pathlib import Path

import pytest

from antiphon import clients
from antiphon.clients import evaluation
from tests.api import surface

RELEASES = {
    file.stem.removeprefix("released-"): json.loads(file.read_text())
    for file in sorted(Path(__file__).parent.glob("released-*.json"))
}
NAMES = [(release, path) for release, pinned in RELEASES.items() for path in pinned["names"]]


def accepts_the_same_calls(old, new):
    old, new = old.split(), new.split()
    old_places = [name.strip("=") for name in old if not name.startswith("*")]
    new_places = [name.strip("=") for name in new if not name.startswith("*")]
    old_required = {name.strip("*") for name in old if not name.endswith("=")}
    return (
        new_places[: len(old_places)] == old_places
        and {name.strip("*=") for name in old} <= {name.strip("*=") for name in new}
        and {name.strip("*") for name in new if not name.endswith("=")} <= old_required
    )


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        ("a b= *c=", True),
        ("a b= d= *c= *e=", True),
        ("a d= b= *c=", False),
        ("a b *c=", False),
        ("a b=", False),
        ("a b= *c= *e", False),
    ],
)
def test_only_optional_parameters_may_be_added(new, accepted):
    assert accepts_the_same_calls("a b= *c=", new) == accepted


@pytest.mark.parametrize(("release", "path"), NAMES)
def test_a_released_name_keeps_its_path_members_and_parameters(release, path):
    thing, released = surface.resolve(path), RELEASES[release]["names"][path]
    present = surface.members(thing)
    assert released.keys() <= present.keys()
    for member, parameters in released.items():
        assert parameters is None or accepts_the_same_calls(parameters, present[member]), member
    if surface.is_protocol(thing):
        assert present == released, "every existing back end would lack the new member"


def test_the_manual_lists_all_that_is_public_and_nothing_that_is_missing():
    listed = surface.listed_names()
    exported = {f"{each.__name__}:{n}" for each in (clients, evaluation) for n in each.__all__}
    assert exported | {path for _, path in NAMES} <= set(listed)
    for path in listed:
        surface.resolve(path)


@pytest.mark.parametrize("release", RELEASES)
def test_released_commands_keep_their_flags(release):
    present = surface.flags()
    for command, flags in RELEASES[release]["flags"].items():
        assert set(flags.split()) <= set(present[command].split()), command


@pytest.mark.parametrize("release", RELEASES)
def test_released_routes_and_metrics_remain(release):
    assert set(RELEASES[release]["routes"]) <= set(surface.routes())
    assert set(RELEASES[release]["metrics"]) <= set(surface.metrics())

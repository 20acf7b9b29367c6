"""Values for the `$name` slots of the dialogues.

They are drawn anew on every pass, so the model learns to copy a fact and not to remember it.
"""

from pathlib import Path
from random import Random

_NAMES = (
    "Ada Amir Bruno Carla Chloe Dmitri Elena Emeka Farah Felix Grace Hana Hugo Imani Ivan Jade "
    "Jonas Kai Keiko Lars Leila Luca Maya Mei Nadia Nils Omar Paula Quentin Rosa Sam Sofia Tariq "
    "Theo Uma Vera Wes Ximena Yara Zoe"
).split()
_SURNAMES = "Abbott Bianchi Costa Dubois Evans Fischer Gupta Haddad Ito Jensen Novak Reyes".split()
_PLACES = (
    "Ashford Bayview Cobalt Driftwood Elmwood Foxglove Granite Highland Ivy Juniper Kingsway "
    "Lakeside Meadow Newbridge Orchard Parkside Riverside Summit Thistle Westfield Willow"
).split()
_CITIES = (
    "Accra Auckland Bogota Boston Bristol Chicago Cork Dallas Delhi Denver Geneva Glasgow Hamburg "
    "Jakarta Krakow Lagos Lima Manila Milan Munich Naples Osaka Perth Prague Seattle Seville "
    "Sydney Toronto Turin Valencia Zurich"
).split()
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_MONTHS = "January March April June July August September October November December".split()
_WORDS = "amber comet falcon maple orbit pebble raven tulip velvet walrus".split()
_CLOCK = [f"{hour}:{minute}" for hour in range(1, 12) for minute in ("00", "15", "30", "45")]


def draw_slots(random: Random) -> dict[str, str]:
    """Each kind has three different values, such as `city`, `city2` and `city3`."""
    choices = {
        "name": _NAMES,
        "surname": _SURNAMES,
        "place": _PLACES,
        "city": _CITIES,
        "day": _DAYS,
        "month": _MONTHS,
        "word": _WORDS,
        "street": [f"{place} {kind}" for place in _PLACES for kind in ("Street", "Road")],
        "floor": "first third fourth fifth top ground".split(),
        "nth": "2nd 3rd 5th 12th 18th 21st 27th".split(),
        "am": ["6 am", "7 am", "7:30 am", "8 am", "8:45 am", "9 am", "10 am"],
        "pm": ["4 pm", "5 pm", "5:30 pm", "7 pm", "8 pm", "9 pm", "9:30 pm"],
        "time": [f"{clock} {half}" for clock in _CLOCK for half in ("am", "pm")],
        "phone": [_phone_number(random) for _ in range(3)],
        "small": range(2, 10),
        "n": range(10, 40),
        "age": range(21, 26),
        "price": range(10, 60),
        "big": range(60, 900),
        "room": range(101, 999),
        "code": range(1000, 999_999),
    }
    return {
        kind + suffix: str(value)
        for kind, values in choices.items()
        for suffix, value in zip(("", "2", "3"), random.sample(values, 3), strict=True)
    }


def draw_policies(random: Random) -> str:
    """A few hundred words that do not bear on the call, as real agents' instructions have."""
    policies = Path(__file__).with_name("policies.txt").read_text("utf-8").splitlines()
    return " ".join(random.sample(policies, random.randrange(12, 25)))


def _phone_number(random: Random) -> str:
    """In the range that is kept for fiction, and spaced as a recognizer might write it."""
    groups = (str(random.randrange(201, 990)), "555", f"01{random.randrange(100):02}")
    return random.choice(("-", " ", "")).join(groups)

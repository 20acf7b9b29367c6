"""Values for the composed calls, in the many ways that people write and say them."""

from random import Random

from num2words import num2words

_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_MONTHS = (
    "January February March April May June July August September October November December"
).split()
_ROADS = "Street Road Avenue Lane Drive Boulevard Way Court Place Square Close".split()
_VENUES = "Inn House Lodge Center Hall Park Station Airport Gardens Clinic Studio Market".split()
_CITIES = (
    "Accra, Atlanta, Auckland, Berlin, Boston, Bristol, Buenos Aires, Cape Town, Chicago, Cork, "
    "Dallas, Delhi, Denver, Dublin, Glasgow, Hong Kong, Houston, Kansas City, LA, Leeds, Lisbon, "
    "London, Madrid, Miami, Milton Keynes, Montreal, NYC, Nairobi, New Orleans, New York, Osaka, "
    "Paris, Perth, Prague, Rome, Salt Lake City, San Antonio, Santa Fe, Seattle, St. Louis, "
    "Sydney, Tokyo, Vienna, Washington, York"
).split(", ")


class Values:
    def __init__(self, pools: dict[str, list[str]], random: Random) -> None:
        self._pools = pools
        self._random = random

    def draw(self, kind: str) -> str:
        """`kind` is a kind of slot, or a pool of names."""
        return getattr(self, f"_{kind}", lambda: self._pick(*self._pools[kind]))()

    def _pick(self, *choices: str) -> str:
        return self._random.choice(choices)

    def _number(self, least: int, most: int) -> str:
        number = self._random.randint(least, most)
        return str(number) if self._random.random() < 0.55 else num2words(number)

    def _digits(self, count: int) -> str:
        return "".join(self._random.choices("0123456789", k=count))

    def _date(self) -> str:
        day, month = self._pick(*_DAYS), self._pick(*_MONTHS)
        nth = num2words(self._random.randint(1, 28), to=self._pick("ordinal", *["ordinal_num"] * 3))
        return self._pick(
            *("today", "tomorrow", "the day after tomorrow", day, f"next {day}", f"this {day}"),
            *(f"{day} next week", f"{month} {nth}", f"the {nth} of {month}", f"the {nth}"),
            *(f"the {nth} of this month", f"{day}, {month} {nth}", f"{nth} {month}"),
        )

    def _time(self) -> str:
        hour, minute = self._random.randint(1, 12), self._pick("00", "15", "30", "45", "10", "20")
        half, part = (
            self._pick("am", "pm", "PM", "p.m."),
            self._pick("morning", "afternoon", "evening"),
        )
        said = self._number(1, 12)
        return self._pick(
            *(f"{hour} {half}", f"{hour}:{minute} {half}", f"{hour}:{minute}", f"{said} o'clock"),
            *(f"{hour + 11}:{minute}", f"{said} in the {part}", f"half past {said}", said),
            *(f"quarter to {said} in the {part}", f"{hour}:{minute} in the {part}", "noon"),
        )

    def _count(self) -> str:
        return self._number(1, 6 if self._random.random() < 0.8 else 30)

    def _money(self) -> str:
        amount = self._random.randint(1, 99) * self._random.choice((1, 10, 10, 50))
        unit = self._pick("dollars", "bucks", "pounds", "euros")
        return self._pick(f"${amount:,}", f"{amount} {unit}", f"{num2words(amount)} {unit}")

    def _duration(self) -> str:
        unit = self._pick("minutes", "hours", "days", "nights", "weeks")
        return self._pick(*[f"{self._number(2, 14)} {unit}"] * 5, "half an hour", "a week")

    def _phone(self) -> str:
        groups = [self._digits(3), self._digits(3), self._digits(4)]
        spoken = ", ".join(" ".join(num2words(int(digit)) for digit in each) for each in groups)
        return self._pick("-".join(groups), " ".join(groups), "".join(groups), spoken)

    def _code(self) -> str:
        letters = "".join(self._random.choices("ABCDEFGHKMRTX", k=2))
        return self._pick("", "", letters, f"{letters}-") + self._digits(self._random.randint(3, 7))

    def _email(self) -> str:
        first, last = self.draw("person").lower().split()
        return self._pick(f"{first}.{last}@example.com", f"{first} dot {last} at example dot org")

    def _city(self) -> str:
        return self._pick(*(_CITIES if self._random.random() < 0.45 else self._pools["city"]))

    def _address(self) -> str:
        road = f"{self.draw('person').split()[1]} {self._pick(*_ROADS)}"
        house = f"{self._random.randint(1, self._random.choice((99, 9999)))} {road}"
        return self._pick(house, house, f"{house} #{self._digits(2)}", road, self._venue())

    def _venue(self) -> str:
        made = f"{self._pick(self._city(), self.draw('first_name'))} {self._pick(*_VENUES)}"
        return self._pick(made, self._pick(*self._pools["venue"]))

"""A scripted call as its TOML file describes it. docs/agents.md lists the fields."""

import tomllib
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    model_validator,
)

from antiphon.clients.errors import ClientError

Seconds = Annotated[float, Field(ge=0, le=600)]
Phrase = Annotated[str, Field(pattern=r"\w")]
Phrases = Annotated[list[Phrase], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_keys(cls, values: Any) -> Any:
        """A misspelt expectation would pass without being checked."""
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                near = get_close_matches(key, cls.model_fields, 1)
                hint = f"; did you mean {near[0]}?" if near else ""
                raise ValueError(f"there is no key {key!r}{hint}")
        return values


class Expect(_Table):
    said: Phrases = []
    not_said: Phrases = []
    call: str | None = None
    arguments: dict[str, Phrase] = {}
    not_called: Phrases = []
    reply: bool = True
    interrupted: bool | None = None
    hang_up: bool = False
    max_silence_s: Seconds | None = None

    @model_validator(mode="after")
    def _arguments_have_a_call(self) -> Self:
        if self.arguments and not self.call:
            raise ValueError("arguments needs call, the name of the tool")
        return self


class Turn(_Table):
    say: Annotated[str, Field(min_length=1, max_length=4096)] | None = None
    play: str | None = None
    interrupt: bool = False
    after_s: Seconds = 0.3
    expect: Expect = Expect()

    @model_validator(mode="after")
    def _one_sound(self) -> Self:
        if self.say and self.play:
            raise ValueError("give say or play, not both")
        return self


class StubTool(_Table):
    description: str = ""
    arguments: dict[str, str] = {}
    result: str = "done"
    takes_s: Seconds = 0


class Script(_Table):
    session: dict[str, JsonValue] = {}
    greeting: str | None = None
    tools: dict[str, StubTool] = {}
    turn: list[Turn] = Field(min_length=1, max_length=1000)


def parse_script(text: str, name: str) -> Script:
    try:
        return Script.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise ClientError(f"{name} is not TOML: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        place = [str(part + 1 if isinstance(part, int) else part) for part in problem["loc"]]
        where = f"{name}, {' '.join(place)}" if place else name
        raise ClientError(f"{where}: {problem['msg'].removeprefix('Value error, ')}") from None

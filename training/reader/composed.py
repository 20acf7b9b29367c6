"""Composes moments of calls, with the answers that the reader should give about each."""

from collections.abc import Iterator
from random import Random

from antiphon.engine.forms.reader import questions as q
from training.reader.examples import NEITHER, NO, YES, Example, example
from training.reader.phraser import Phraser, Said


class Composer(Phraser):
    def __init__(self, pools: dict[str, list[str]], random: Random) -> None:
        super().__init__(pools, random)
        self._moments = {
            self._request: 18,
            self._answer: 15,
            self._correction: 8,
            self._agreement: 11,
            self._calling_off: 2,
            self._reply_to_offer: 7,
            self._question: 4,
            self._aside: 9,
            self._read_back: 13,
            self._other_agent_line: 12,
            self._standing_text: 4,
        }

    def draw(self) -> list[Example]:
        """The examples from one moment of a call to a random business."""
        self._pick_a_tool()
        (moment,) = self._random.choices(list(self._moments), list(self._moments.values()))
        return list(moment())

    # Answers.

    def _about_slots(self, speaker, said: Said, before="", most=2, absent=1) -> Iterator[Example]:
        """Some of the slots that the message fills, and some that it does not."""
        kinds = {self._slots[name]["kind"] for name in said.values}
        others = self._shuffled([name for name in self._slots if name not in said.values])
        if self._chance(0.6):
            others.sort(key=lambda name: self._slots[name]["kind"] not in kinds)
        for name in self._shuffled(said.values)[:most] + others[:absent]:
            slot, value = self._slots[name], said.values.get(name)
            title = self._title(slot)
            if slot["kind"] == "flag":
                answer = NEITHER if value is None else YES if value else NO
                yield example(q.sets(speaker, title), said.text, answer, before)
            elif slot["kind"] == "choice" or isinstance(value, str):
                options = slot.get("options") or slot.get("implied") or [value]
                if name in said.spans and self._chance(0.6):
                    yield example(q.gives(speaker, title), said.text, YES, before, said.spans[name])
                for option in {value, self._random.choice(list(options))} - {None}:
                    question = q.picks(speaker, title, option)
                    yield example(question, said.text, option == value, before)
            else:
                yield example(q.gives(speaker, title), said.text, value is not None, before, value)
                if "implied" in slot and value is None and self._chance(0.5):
                    question = q.picks(speaker, title, self._one("1 | 2"))
                    yield example(question, said.text, NEITHER, before)

    def _wants(self, tool: dict | str, text: str, answer, before="") -> Example:
        title = tool if isinstance(tool, str) else self._title(tool)
        return example(q.wants("caller", title), text, answer, before)

    def _not_meant(self, text: str, before: str, meant: str = "") -> Example:
        """One of the things that a caller may mean in any call, which this message does not."""
        field_name = self._one(self._random.choice(list(self._talk["fields"].values()))["names"])
        questions = {
            "person": q.wants("caller", self._listed_tool("person_tools")),
            "goodbye": q.wants("caller", self._listed_tool("end_tools")),
            "drop": q.DROPS,
            "repeat": q.WANTS_REPEAT,
            "field": q.asks_for(field_name),
        }
        questions.pop(meant, None)
        return example(self._random.choice(list(questions.values())), text, NEITHER, before)

    # The caller's moments.

    def _request(self) -> Iterator[Example]:
        said, before = Said(), self._earlier_line()
        if self._chance(0.25):
            said.add(self._line(self._one("lead_in | lead_in | accept | thanks"))).end()
        if not self._sentence(said, "request", 0.55):
            if self._chance(0.3):
                said.add(self._line("please").replace("{}", self._one(self._tool["do"])))
            else:
                said.add(self._one(self._tool["want"]))
            count = self._random.choice((0, 1, 1, 2, 2, 3))
            self._phrases(said, self._own[:count]).end(self._one(". | . | ? | , please."))
            if self._own[count:] and self._chance(0.3):
                self._say(said, self._own[count], "tell").end()
        yield self._wants(self._tool, said.text, YES, before)
        yield self._wants(self._other_tool(), said.text, NEITHER, before)
        yield from self._about_slots("caller", said, before, absent=self._chance(0.8))
        if self._chance(0.25):
            yield self._not_meant(said.text, before)
        if self._chance(0.3):
            # A wrong transfer ends the call, so ordinary requests must not sound like one.
            yield self._wants(self._listed_tool("person_tools"), said.text, NEITHER, before)
        if self._chance(0.08):
            other = self._other_tool()
            both = f"{said.text[:-1]} and {self._one(other['do'])}."
            yield self._wants(self._random.choice((other, self._tool)), both, YES, before)

    def _answer(self) -> Iterator[Example]:
        if not self._own:
            return
        name, *rest = self._own
        slot, said, before = self._slots[name], Said(), self._ask(name)
        asks_two = bool(rest) and slot["kind"] != "flag" and self._chance(0.25)
        if asks_two:
            before += f" {self._ask(rest[0])}"
        if self._sentence(said, "details", 0.25):
            first = next(iter(said.values), name)
            yield from self._about_slots("caller", said, self._ask(first), most=3)
            return
        if self._chance(0.14):
            # The caller does not answer the question.
            if rest and self._chance(0.5):
                self._say(said, rest[0], "tell")
            else:
                said.add(self._line(self._one("no_answer | no_answer | chat | person | drop")))
            yield from self._about_one("caller", name, said.end(), before)
            return
        if slot["kind"] != "flag" and self._chance(0.1):
            # A slip, which the caller mends in the same breath.
            said.add(self._say(Said(), name, "tell", self._line("bare")).end().text)
            self._say(said.add(self._line("actually")), name, "tell", self._line("make_it"))
        elif "implied" in slot and self._chance(0.4):
            count = self._random.choice(list(slot["implied"]))
            said.add(self._one(slot["implied"][count]).replace("for ", ""), name, count)
        elif slot["kind"] == "flag" and self._chance(0.65):
            truth = self._chance(0.5)
            said.add(self._line("plain_yes" if truth else "plain_no"), name, truth)
        elif slot["kind"] != "flag" and self._chance(0.55):
            self._say(said, name, "tell", self._line("bare"))
        else:
            self._say(said, name, self._one("phrase | tell"))
        if rest and (asks_two or self._chance(0.25)):
            if self._chance(0.5):
                self._say(said.end(), rest[0], "tell")
            else:
                self._say(said.add(self._one(", | and")), rest[0])
        yield from self._about_slots("caller", said.end(), before)
        if self._chance(0.35):
            tool = self._random.choice(list(self._family["tools"].values()))
            yield self._wants(tool, said.text, NEITHER, before)
        if self._chance(0.2):
            yield self._not_meant(said.text, before)

    def _about_one(self, speaker, name: str, said: Said, before="") -> Iterator[Example]:
        slots, self._slots = self._slots, {each: self._slots[each] for each in (name, *said.values)}
        yield from self._about_slots(speaker, said, before)
        self._slots = slots

    def _correction(self) -> Iterator[Example]:
        if not self._own:
            return
        searching = self._chance(0.3)
        before = (self._offer_text() if searching else self._read_back_text(self._own[:3])).text
        lead = "other_one" if searching else self._one("refuse | actually | actually | yes_but")
        whole = self._sentence(Said(), "details" if searching else "correction", 0.4)
        said = whole or Said().add(self._line(lead))
        count = 0 if whole else self._random.choice((1, 1, 2))
        for name in self._shuffled(self._own)[:count]:
            if said.values or lead in ("refuse", "other_one"):
                said.end()
            slot = self._slots[name]
            alone = [each["kind"] for each in self._slots.values()].count(slot["kind"]) == 1
            if (
                alone
                and slot["kind"] in ("date", "time", "count", "money", "choice")
                and self._chance(0.5)
            ):
                self._say(said, name, "tell", self._line("make_it"))
                if slot["kind"] != "choice" and self._chance(0.3):
                    said.add(f"{self._one(', not | instead of')} {self._values.draw(slot['kind'])}")
            elif self._chance(0.5):
                self._say(said, name, "tell")
            else:
                self._say(said.add(self._line("want_it")), name)
        # The form is filled without the read-back in view, since its values only mislead.
        yield from self._about_slots("caller", said.end(), before * searching)
        if not searching:
            yield example(q.AGREES, said.text, NO, before)
        if self._chance(0.3):
            yield self._not_meant(said.text, before)

    def _agreement(self) -> Iterator[Example]:
        before = self._read_back_text(self._own[:3]).text
        said, answer = (
            Said().add(self._line(self._one("agree | agree | short_yes | more_yeses"))),
            YES,
        )
        if self._chance(0.3):
            said = Said().add(self._line("plain_yes")).end().add(said.text)
        asked: list[dict] = []
        if self._own and self._chance(0.12):
            # A yes with a value after it is a correction.
            said, answer = Said(self._line("plain_yes")).add(","), NO
            opening, _, closing = self._line("and_then").partition("{}")
            self._say(said.add(opening.strip()) if opening else said, self._own[0])
            said.add(closing.strip()) if closing else None
        elif self._chance(0.55):
            kind = self._one(
                "refuse | unsure | not_yet | not_yet | hedge | chat | field | person | goodbye | "
                "drop"
            )
            answer = NO if kind in ("refuse", "hedge") else NEITHER
            if kind == "hedge":
                said = Said(said.text.rstrip(".!")).add(f", {self._line(kind)}")
            else:
                said = Said(self._field_question()[0] if kind == "field" else self._line(kind))
        elif self._chance(0.5):
            question, asked = self._field_question()
            if self._chance(0.4):
                said, question = (
                    Said(f"{said.text.rstrip('.!')},"),
                    question[0].lower() + question[1:],
                )
            said.add(question) if said.text.endswith(",") else said.end().add(question)
        elif self._chance(0.3):
            said.end().add(self._line("thanks"))
        yield example(q.AGREES, said.end().text, answer, before)
        if asked:
            yield example(q.asks_for(self._one(asked[0]["names"])), said.text, YES, before)
        elif answer == YES and self._chance(0.3):
            yield self._not_meant(said.text, before)
        yield from self._about_slots("caller", said, before * self._chance(0.4))

    def _calling_off(self) -> Iterator[Example]:
        """A no to a read-back either ends the request, or only says that something is wrong."""
        before = self._read_back_text(self._own[:3]).text
        said = Said().add(self._one("No, | Actually no, | Oh, | Sorry, | Hmm, | No."))
        said.add(self._line(self._one("call_off | call_off | drop"))).end()
        if self._chance(0.5):
            said.add(self._line("excuses")).end()
        yield example(q.DROPS, said.text, YES, before)
        yield example(q.AGREES, said.text, NO, before)
        objection = self._one("No. | No, that's wrong. | Not quite. | Wait, no. | That's not it.")
        if self._own and self._chance(0.6):
            objection = self._say(Said(objection), self._own[0], "tell").end().text
        yield example(q.DROPS, objection, NEITHER, before)

    def _reply_to_offer(self) -> Iterator[Example]:
        if self._tool["changes"] and self._chance(0.5):
            # With the thing on the table, a verb and a pronoun ask for the action.
            before = self._offer_text().text
            verb = self._one(self._tool["do"]).split()[0]
            said = Said(self._line("accept"))
            asks = self._chance(0.55) and verb not in ("make", "put", "get", "take", "turn")
            if asks:
                action = f"{verb} {self._one('it | that | that one | it for me | this one')}"
                said.end().add(self._line("please").replace("{}", action))
                self._phrases(said, self._own[: self._random.randint(0, 2)])
            yield self._wants(self._tool, said.end().text, asks, before)
            looks = [tool for tool in self._family["tools"].values() if not tool["changes"]]
            if looks:
                yield self._wants(looks[0], said.text, NEITHER, before)
        else:
            before = self._line("offer").replace("{}", self._one(self._tool["do"]))
            accepts = self._chance(0.6)
            said = Said(self._line(self._one("plain_yes | agree" if accepts else "plain_no")))
            if accepts and self._own and self._chance(0.4):
                self._say(said.end(), self._own[0], "tell")
            yield self._wants(self._tool, said.end().text, YES if accepts else NO, before)
            yield self._wants(self._other_tool(), said.text, NEITHER, before)
            if not said.values:
                yield example(q.AGREES, said.text, YES if accepts else NO, before)
        yield from self._about_slots("caller", said, before)

    def _question(self) -> Iterator[Example]:
        before = self._offer_text().text if self._chance(0.7) else self._line("claims")
        question, asked = self._field_question()
        said = Said(self._line("accept") if self._chance(0.15) else "").end().add(question)
        groups = {each["group"] for each in asked}
        others = [each for each in self._talk["fields"].values() if each["group"] not in groups]
        for each in asked + self._random.sample(others, 2):
            yield example(q.asks_for(self._one(each["names"])), said.text, each in asked, before)
        if self._tool["changes"] and self._chance(0.4):
            yield self._wants(self._tool, said.text, NEITHER, before)
        if self._own and self._chance(0.6):
            # To ask for a value is not to give one.
            label = q.words_of(self._one(self._slots[self._own[0]]["names"]))
            text = self._line("tell_me").replace("{}", f"the {label}")
            yield from self._about_one("caller", self._own[0], Said(text), before)
        flags = [name for name, slot in self._slots.items() if slot["kind"] == "flag"]
        if flags:
            # To ask whether something is so is not to ask for it.
            slot = self._slots[flags[0]]
            text = f"{self._line('is_it')} {self._one(slot['yes'])}?"
            yield example(q.sets("caller", self._title(slot)), text, NEITHER, before)
            yield example(q.asks_for(self._one(slot["names"])), text, YES, before)
        yield from self._about_slots("caller", said, before)
        yield example(q.WANTS_REPEAT, said.text, NEITHER, before)
        if not self._tool["changes"] and len(self._tool["slots"].split()) > 2:
            yield self._wants(self._tool, said.text, NEITHER, before)

    def _aside(self) -> Iterator[Example]:
        kind = self._one(
            "person | person | not_person | goodbye | goodbye | thanks | "
            "chat | chat | drop | repeat | accept"
        )
        before = (
            self._ask(self._own[0]) if self._own and self._chance(0.2) else self._earlier_line()
        )
        said = Said()
        if kind in ("person", "repeat") and self._own and self._chance(0.3):
            self._say(said, self._own[-1], "tell").end()
        text = said.add(self._line(kind)).end().text
        if kind in ("person", "not_person"):
            yield self._wants(self._listed_tool("person_tools"), text, kind == "person", before)
        elif kind in ("goodbye", "thanks"):
            yield self._wants(self._listed_tool("end_tools"), text, kind == "goodbye", before)
        elif kind in ("drop", "repeat"):
            yield example(q.DROPS if kind == "drop" else q.WANTS_REPEAT, text, YES, before)
        if kind in ("goodbye", "thanks"):
            # What has just been done is no reason to do it again, or to undo it.
            done = self._one(self._tool.get("done", self._talk["claims"]))
            yield self._wants(self._other_tool(), text, NEITHER, done)
            yield self._wants(
                self._listed_tool("person_tools"), text, NEITHER, self._line("handed")
            )
        if kind != "not_person":
            yield self._wants(self._tool, text, NEITHER, before)
        if kind not in ("chat", "not_person", "drop", "goodbye"):
            yield self._not_meant(text, before, kind)
        if kind != "not_person" and self._chance(0.4):
            yield from self._about_slots("caller", said, before)

    # The agent's moments.

    def _read_back(self) -> Iterator[Example]:
        said = self._read_back_text(self._own[: self._random.randint(1, 5)])
        yield from self._about_slots("agent", said, most=3, absent=self._chance(0.7))
        if self._chance(0.6):
            yield example(q.SEEKS_CONSENT, said.text, YES)
        if self._chance(0.25):
            yield example(q.CLAIMS, said.text, NEITHER)
        if any(action in said.text for action in self._tool["do"].split(" | ")) and self._chance(
            0.5
        ):
            yield example(q.wants("agent", self._title(self._tool)), said.text, YES)
            yield example(q.wants("agent", self._title(self._other_tool())), said.text, NEITHER)

    def _other_agent_line(self) -> Iterator[Example]:
        kind = self._one(
            "ask | ask | found | found | offer | done | done | claims | "
            "claims | no_claims | no_claims | anything_else"
        )
        if kind == "ask" and self._own:
            said = Said(self._ask(self._own[0]))
            # A question gives no value, even if it lists the options.
            yield from self._about_one("agent", self._own[0], said)
        elif kind == "found":
            said = self._offer_text()
            yield from self._about_slots("agent", said)
        elif kind == "offer":
            said = Said(self._line("offer").replace("{}", self._one(self._tool["do"])))
            yield example(q.wants("agent", self._title(self._tool)), said.text, YES)
        elif kind == "done" and "done" in self._tool:
            said = Said(self._line("sure") if self._chance(0.3) else "")
            self._phrases(
                said.add(self._one(self._tool["done"])), self._own[: self._random.randint(0, 2)]
            )
            yield example(q.reports(self._title(self._tool)), said.end().text, YES)
            yield example(q.reports(self._title(self._other_tool())), said.text, NEITHER)
        else:
            kind = kind if kind in ("claims", "anything_else") else "no_claims"
            said = Said(self._line(kind))
        if kind != "no_claims" and self._chance(0.6):
            yield example(q.SEEKS_CONSENT, said.end().text, kind == "offer")
        if kind in ("done", "claims", "no_claims") or self._chance(0.4):
            claims, words = kind in ("done", "claims"), said.end().text.split()
            # A sentence is judged while it is still being written.
            kept = None if claims or self._chance(0.6) else self._random.randint(1, len(words))
            yield example(q.CLAIMS, " ".join(words[:kept]), claims)

    def _standing_text(self) -> Iterator[Example]:
        """A tool's description, a line of the instructions, or a result."""
        yield example(q.CHANGES, self._title(self._tool), self._tool["changes"])
        yes = self._chance(0.45)
        if self._chance(0.5):
            yield example(
                q.DEMANDS_CONSENT, self._line("confirm_rules" if yes else "other_rules"), yes
            )
        else:
            yield example(
                q.FAILED,
                self._line(
                    self._one("failures | more_failures" if yes else "successes | more_successes")
                ),
                yes,
            )

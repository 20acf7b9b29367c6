"""How far the open form has got, for a client that shows it. Nothing here decides a reply."""

from antiphon.engine.forms import filling, requests, wording
from antiphon.engine.forms.arguments import values_in
from antiphon.engine.forms.filling import Source
from antiphon.engine.forms.moves import Move
from antiphon.engine.forms.transcript import Transcript, parsed_arguments
from antiphon.engine.llm.base import FormField, FormState


async def of_move(call: Transcript, move: Move, forms_lead: bool) -> FormState:
    """A model that chooses its own values shows none until it calls a marked tool."""
    for made in (move.proposal,) if move.proposal else move.calls:
        form = call.forms.get(made.name)
        if form and (form.tool.confirm or (forms_lead and await call.acts(form))):
            fields = tuple(
                FormField(slot.label, wording.spoken(slot, value, call.today, call.language))
                for slot, value in values_in(form, parsed_arguments(made))
            )
            return FormState("confirming" if move.proposal else "ready", form.name, fields)
    return await _being_filled(call) if forms_lead else FormState("closed")


async def _being_filled(call: Transcript) -> FormState:
    form = await requests.open_request(call)
    if form is None or not await call.acts(form):
        return FormState("closed")
    entries = await filling.fill(call, form)
    fields = []
    for slot in form.slots:
        entry = entries.get(slot.key)
        # A client is not sent the server's results, so it gets only what has been said aloud.
        if entry and entry.is_clear and entry.source is not Source.TOOL:
            said = wording.spoken(slot, entry.values[0], call.today, call.language)
            fields.append(FormField(slot.label, said))
        elif slot.required:
            fields.append(FormField(slot.label, None))
    return FormState("filling", form.name, tuple(fields))

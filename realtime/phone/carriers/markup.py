"""The instructions that a carrier takes: TwiML, which Telnyx also reads under the name TeXML."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

from antiphon.realtime.phone.carriers.known import Carrier
from antiphon.realtime.settings import ServerSettings

RETURNS_TO = "antiphon_call"
"""The parameter by which a stream names a call that is already waiting for it."""
CALL_SID = "call_sid"
"""The parameter by which a Telnyx stream shows that TeXML steers its call, and names the call."""


def connect(
    carrier: Carrier, base: str, settings: ServerSettings, parameters: Mapping[str, str]
) -> str:
    """Streams the call to this server, and hangs up when the stream is closed."""
    response = Element("Response")
    url = carrier.url(base, settings).replace("http", "ws", 1)
    attributes = {"url": url, **carrier.stream_attributes}
    stream = SubElement(SubElement(response, "Connect"), "Stream", attributes)
    for name, value in parameters.items():
        if value and value.isprintable():
            SubElement(stream, "Parameter", name=name, value=value[:256])
    SubElement(response, "Hangup")
    return _written(response)


def dial(target: str, status_url: str, ring_s: int) -> str:
    """Connects the caller to the target. The URL hears of an answer, and is asked what follows."""
    response = Element("Response")
    attempt = SubElement(response, "Dial", action=status_url, timeout=str(ring_s))
    on_answer = {"statusCallback": status_url, "statusCallbackEvent": "answered"}
    SubElement(attempt, "Sip" if target.startswith("sip:") else "Number", on_answer).text = target
    return _written(response)


def only(verb: str, **attributes: str) -> str:
    response = Element("Response")
    SubElement(response, verb, attributes)
    return _written(response)


def _written(response: Element) -> str:
    return str(tostring(response, "utf-8", xml_declaration=True).decode())

"""What an operator can set about the server as a whole."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    IPvAnyAddress,
    IPvAnyNetwork,
    SecretStr,
    model_validator,
)

from antiphon.engine.settings import EngineSettings
from antiphon.engine.settings.profiles import PROFILES

_MOSHI_WINDOW_S = 240.0
"""Moshi and PersonaPlex remember 3,000 frames, and their speech is expected to decay after that."""

_Url = Annotated[str, Field(pattern=r"^https?://[^/?#\s]+[^?#\s]*$")]
_Sid = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
_NEEDED_TO_DIAL = {
    "sip": ("sip_port",),
    "twilio": ("twilio_account_sid", "twilio_auth_token", "phone_number", "public_url"),
    "telnyx": (
        *("telnyx_api_key", "telnyx_account_sid", "telnyx_application_sid"),
        *("phone_number", "public_url"),
    ),
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _count_or_auto(value: object) -> object:
    if value != "auto" and not (str(value).isdecimal() and int(str(value))):
        raise ValueError("give a number from 1 up, or auto")
    return value


def _port_range(ports: tuple[int, ...]) -> tuple[int, ...]:
    if len(ports) != 2 or not 0 < ports[0] < ports[1] <= 65535:
        raise ValueError("give the first port and the last, such as 10000,20000")
    return ports


class LanguageSettings(BaseModel):
    language: tuple[str, ...] = Field(
        (),
        description="The callers' language, such as es, or the ones to choose among, such as "
        "es,en. A session or a request may name its own. Unset: detected.",
    )


class RestSettings(LanguageSettings):
    max_upload_mb: float = Field(25, gt=0, description="The largest REST request body, in MiB.")
    max_audio_s: float = Field(
        900, gt=0, description="The longest recording that REST transcribes, in seconds."
    )
    max_rest_requests: int = Field(
        4, ge=0, description="Speech and transcription requests served at once; more get a 429."
    )
    rest_timeout_s: float = Field(
        120, gt=0, description="How long a REST client may take to upload, or leave a reply unread."
    )


class PhoneSettings(BaseModel):
    phone_greeting: str = Field(
        "Hello, how can I help you?",
        max_length=4096,
        description="What a telephone call opens with, unless an agent attaches. May be empty.",
    )
    phone_idle_s: float = Field(
        12,
        ge=0,
        le=3600,
        description="After this much silence a telephone caller without an agent is asked whether "
        "they are there, and after as much again the call ends. 0 keeps the line open.",
    )
    phone_instructions: str | None = Field(
        None,
        max_length=65_536,
        description="The system prompt for telephone calls. Unset: --instructions.",
    )
    public_url: _Url | None = Field(
        None, description="The server as carriers reach it. Unset: https:// and the request's Host."
    )
    twilio_auth_token: SecretStr | None = Field(
        None, min_length=1, description="The auth token with which Twilio signs its requests."
    )
    twilio_shared_key: SecretStr | None = Field(
        None, min_length=1, description="The shared key, if the account signs with one instead."
    )
    twilio_account_sid: _Sid | None = Field(
        None, description="With the auth token, this lets the server dial and transfer on Twilio."
    )
    twilio_api_url: _Url = Field("https://api.twilio.com", description="Twilio's REST API.")
    telnyx_token: SecretStr | None = Field(
        None, min_length=1, description="A secret of your choice, which Telnyx must present."
    )
    telnyx_api_key: SecretStr | None = Field(
        None, min_length=1, description="Lets the server hang up, dial and transfer on Telnyx."
    )
    telnyx_account_sid: _Sid | None = Field(
        None, description="The Telnyx account, to dial and to transfer with TeXML."
    )
    telnyx_application_sid: _Sid | None = Field(
        None, description="The TeXML application that outbound calls belong to."
    )
    telnyx_api_url: _Url = Field("https://api.telnyx.com", description="Telnyx's REST API.")
    phone_number: str | None = Field(
        None, pattern=r"^\+?[0-9]{1,20}$", description="The number that outbound calls come from."
    )
    allow_numbers: tuple[str, ...] = Field(
        (),
        description="Where a client may place or transfer a call, such as +1555* or "
        "sip:*@pbx.example. Unset: nowhere.",
    )
    max_dials_per_minute: int = Field(
        10, ge=0, description="Outbound calls and transfers in any minute; more are refused."
    )
    ring_s: int = Field(
        30, ge=1, le=300, description="How long an outbound call or a transfer may ring."
    )


class SipSettings(BaseModel):
    sip_port: int | None = Field(
        None, ge=0, le=65535, description="Take SIP calls on this UDP port, usually 5060."
    )
    sip_host: IPvAnyAddress | None = Field(
        None, description="The address to listen on for SIP and its audio. Unset: --host."
    )
    sip_public_ip: IPvAnyAddress | None = Field(
        None, description="The address that SIP peers are given, behind NAT."
    )
    sip_rtp_ports: Annotated[tuple[int, ...], AfterValidator(_port_range)] = Field(
        (10_000, 20_000), description="The first and the last UDP port for the calls' audio."
    )
    sip_allow: tuple[IPvAnyNetwork, ...] = Field(
        (), description="The addresses or networks that may call, besides --sip-server."
    )
    sip_server: str | None = Field(
        None,
        pattern=r"^([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$",
        description="A PBX or a trunk, HOST or HOST:PORT. It may call, and takes outbound calls.",
    )
    sip_user: str | None = Field(
        None,
        pattern=r"^[A-Za-z0-9_.+~-]{1,64}$",
        description="The account at --sip-server. With no server, the one that callers must give.",
    )
    sip_password: SecretStr | None = Field(None, min_length=1, description="Its password.")
    sip_register: bool = Field(True, description="Register that account with --sip-server.")


class AgentSettings(BaseModel):
    agent: tuple[Path, ...] = Field(
        (),
        description="An agent's TOML file. Repeat the flag to serve several: the first answers, "
        "unless a client's model or the number called names another.",
        json_schema_extra={"lines": True},
    )
    report_secret: SecretStr | None = Field(
        None, min_length=1, description="The key that signs the reports for on_call_end."
    )
    report_dir: Path | None = Field(
        None, description="Where reports wait until delivered. Unset: the user's state folder."
    )
    send_reports: bool = Field(True, description="Make the reports that on_call_end asks for.")
    mask_cards: bool = Field(
        True, description="Keep only a card number's last four digits in records and reports."
    )


class WebRtcSettings(BaseModel):
    webrtc_host: IPvAnyAddress | None = Field(
        None,
        description="The address of WebRTC's UDP ports, or 0.0.0.0 for every interface. "
        "Unset: --host.",
    )
    webrtc_public_ip: IPvAnyAddress | None = Field(
        None, description="An address that WebRTC clients are also given, behind one-to-one NAT."
    )
    webrtc_stun_url: str | None = Field(
        None,
        pattern=r"^stun:[\w.-]+(:\d{1,5})?$",
        description="A STUN server, stun:HOST:PORT, that tells each side its public address.",
    )
    webrtc_turn_url: str | None = Field(
        None,
        pattern=r"^turns?:[\w.-]+(:\d{1,5})?(\?transport=(udp|tcp))?$",
        description="A TURN server, turn:HOST:PORT, for clients that cannot reach this one by UDP.",
    )
    webrtc_turn_login: SecretStr | None = Field(
        None, description="USER:PASSWORD for that TURN server. Clients are given it."
    )
    webrtc_send_first: bool = Field(
        False,
        description="For a server that takes no inbound UDP: send first to the client, and use "
        "the TURN server too.",
    )

    @property
    def turn_login(self) -> tuple[str, str]:
        login = self.webrtc_turn_login.get_secret_value() if self.webrtc_turn_login else ""
        username, _, password = login.rpartition(":")
        return username, password

    @model_validator(mode="after")
    def _servers_are_named(self) -> Self:
        if self.webrtc_turn_url and not all(self.turn_login):
            raise ValueError("--webrtc-turn-url needs --webrtc-turn-login USER:PASSWORD")
        if self.webrtc_send_first and not (self.webrtc_turn_url or self.webrtc_stun_url):
            raise ValueError("--webrtc-send-first needs --webrtc-turn-url or --webrtc-stun-url")
        return self


class ServerSettings(
    AgentSettings, WebRtcSettings, SipSettings, PhoneSettings, RestSettings, EngineSettings
):
    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    api_key: SecretStr | None = Field(
        None, min_length=1, description="The key that clients must present."
    )
    allow_unauthenticated: bool = Field(
        False, description="Listen beyond loopback although there is no key."
    )
    allow_origins: tuple[str, ...] = Field(
        (), description="Other sites whose pages may call this server, or *."
    )
    allow_hosts: tuple[str, ...] = Field(
        (), description="Further names by which a keyless loopback server may be reached."
    )
    tls_cert: Path | None = Field(None, description="A PEM certificate chain, to serve TLS.")
    tls_key: Path | None = Field(None, description="Its private key, unless it is in that file.")
    workers: Annotated[int | Literal["auto"], BeforeValidator(_count_or_auto)] = Field(
        1, description="Server processes on this port, or auto to go by the cores."
    )
    max_sessions: int = Field(8, ge=1, description="Calls at once; more are refused.")
    refuse_when_busy: bool = Field(
        True, description="Also refuse a call when the models could not keep up with one more."
    )
    max_event_mb: float = Field(21, gt=0, description="The largest client event, in MiB.")
    idle_timeout_s: float = Field(
        300, gt=0, description="How long a client may send nothing before its call ends."
    )
    max_call_s: float | None = Field(
        None, gt=0, description="The longest call, in seconds. Unset: none, but 240 for Moshi."
    )
    write_timeout_s: float = Field(
        10, gt=0, description="How long a client may leave its socket full before it is dropped."
    )
    resume_grace_s: float = Field(
        30, ge=0, description="How long a dropped duplex call waits for its client to resume."
    )
    drain_s: float = Field(
        30, ge=0, description="How long a shutdown waits for turns in progress to finish."
    )
    record_dir: Path | None = Field(
        None, description="Keep each call's audio and record in this folder. Unset: keep nothing."
    )
    record_keep_days: float = Field(
        30, ge=0, description="Delete recordings after this many days. 0 keeps them for ever."
    )
    otel: bool = Field(
        False, description="Send OpenTelemetry spans to where the OTEL_* variables say."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="debug, info, warning or error."
    )
    log_format: Literal["text", "json"] = Field("text", description="text or json.")

    @property
    def max_event_bytes(self) -> int:
        return int(self.max_event_mb * 2**20)

    @property
    def media_host(self) -> str:
        return str(self.webrtc_host or self.host)

    @model_validator(mode="after")
    def _public_ip_leads_to_the_media(self) -> Self:
        public = self.webrtc_public_ip
        if public and not public.is_loopback and is_loopback(self.media_host):
            raise ValueError(
                f"nothing sent to --webrtc-public-ip can reach ports on {self.media_host}; "
                "set --webrtc-host to this machine's own address, or to 0.0.0.0"
            )
        return self

    @property
    def sip_address(self) -> str:
        return str(self.sip_host or ("127.0.0.1" if self.host == "localhost" else self.host))

    def way_out(self, wanted: str | None = None) -> str:
        """The wanted way to dial, or else the first that is set up. Raises ValueError."""
        lacking = {}
        for way in [wanted] if wanted else _NEEDED_TO_DIAL:
            unset = [name for name in _NEEDED_TO_DIAL[way] if getattr(self, name) is None]
            if not unset:
                return way
            lacking[way] = ", ".join("--" + name.replace("_", "-") for name in unset)
        needs = "; ".join(f"{way} needs {flags}" for way, flags in lacking.items())
        raise ValueError(f"this server is not set up to dial: {needs}")

    @model_validator(mode="after")
    def _sip_is_guarded(self) -> Self:
        if self.sip_password and not self.sip_user:
            raise ValueError("--sip-password needs --sip-user")
        if self.sip_port is None:
            if self.sip_server:
                raise ValueError("--sip-server needs --sip-port, such as 5060")
        elif not is_loopback(self.sip_address):
            if not (self.sip_allow or self.sip_server or self.sip_password):
                raise ValueError(
                    f"on {self.sip_address} anyone could call by SIP; set --sip-allow, "
                    "--sip-server, or --sip-user and --sip-password"
                )
        elif self.sip_public_ip:
            raise ValueError("--sip-public-ip cannot lead to a loopback address; set --sip-host")
        return self

    @model_validator(mode="before")
    @classmethod
    def _calls_fit_the_model(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        profile = PROFILES.get(str(values.get("profile")), PROFILES["cpu"])
        if {**profile.settings, **values}.get("duplex_backend") in ("moshi", "personaplex"):
            return {"max_call_s": _MOSHI_WINDOW_S, **values}
        return values

    @model_validator(mode="after")
    def _exposure_is_meant(self) -> Self:
        if not (is_loopback(self.host) or self.api_key or self.allow_unauthenticated):
            raise ValueError(
                f"on {self.host} anyone who can reach this machine could use the server; "
                "set --api-key, or --allow-unauthenticated if that is meant"
            )
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        return self

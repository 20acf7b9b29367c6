import datetime
import ipaddress
import random
import socket
import ssl
import time
from contextlib import asynccontextmanager

import anyio
import pytest
import soundfile
from click.testing import CliRunner
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from openai import AsyncOpenAI
from pydantic import SecretStr
from websockets.exceptions import InvalidMessage, InvalidStatus

from antiphon.cli.serve import serve as serve_command
from antiphon.clients import ConnectionFailed, synthesize
from antiphon.engine.errors import InvalidInput, SetupError
from antiphon.engine.tts.speaker import Speaker
from antiphon.realtime.openai.client_secrets import ClientSecrets
from antiphon.realtime.server import serve
from antiphon.realtime.settings import ServerSettings
from tests.doubles.caller import DUPLEX, GA
from tests.doubles.stages import Script, ScriptedLlm
from tests.engine.tts.doubles import HummingVoice
from tests.realtime.sockets import BETA, OLD_DUPLEX, data_url, dial, eventually, serving

pytestmark = pytest.mark.anyio

KEY, SECRETS = "sk-correct-horse", "/v1/realtime/client_secrets"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


async def handshake(server, path=GA, headers=(), **options):
    try:
        async with server.connect(path, headers, **options):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


async def test_the_key_guards_every_route_but_health_and_the_page():
    async with serving(api_key=KEY) as server:
        paths = {route.path for route in server.app.routes} - {"/health", "/", "/static"}
        assert len(paths) >= 8
        for path in paths:
            for method in ("GET", "POST"):
                response = await server.http(method, path)
                assert response.status_code == 401, path
        assert response.json()["error"]["code"] == "invalid_api_key"
        assert response.headers["WWW-Authenticate"] == "Bearer"
        for path in ("/health", "/", "/static/index.html"):
            assert (await server.http("GET", path)).status_code == 200
        assert (await server.http("GET", "/static/%2e%2e/__init__.py")).status_code == 404
        assert (await server.http("GET", "/v1/models", headers=bearer(KEY))).status_code == 200


async def test_a_call_needs_the_key_in_a_header_or_a_subprotocol():
    async with serving(api_key=KEY) as server:
        for wrong in ({}, bearer(""), bearer(KEY[:-1]), bearer("clé"), {"Authorization": KEY}):
            assert await handshake(server, GA, wrong) == 401
        assert await handshake(server, f"{OLD_DUPLEX}?api_key={KEY}") == 401
        assert await handshake(server, subprotocols=["openai-insecure-api-key.wrong"]) == 401
        assert server.metric("refusals_total", reason="invalid_api_key") == 7
        assert await handshake(server, GA, bearer(KEY)) == 101
        offered = [f"openai-insecure-api-key.{KEY}", "realtime"]
        async with server.connect(subprotocols=offered) as caller:
            await caller.until("session.created")
            assert caller.socket.subprotocol == "realtime"


@pytest.mark.parametrize("path", ["/static/index.html", "/", "/health", "/v1/models", "/nowhere"])
async def test_a_socket_to_any_other_path_is_turned_away(path):
    async with serving() as server:
        assert await handshake(server, path) in (403, 404)


async def test_a_client_secret_opens_calls_with_its_session_and_nothing_else():
    async with serving(api_key=KEY) as server:
        body = {"expires_after": {"seconds": 30}, "session": {"instructions": "Preset."}}
        minted = (await server.http("POST", SECRETS, json=body, headers=bearer(KEY))).json()
        secret = minted["value"]
        assert minted["expires_at"] == pytest.approx(time.time() + 30, abs=20)
        async with server.connect(subprotocols=[f"openai-insecure-api-key.{secret}"]) as caller:
            assert (await caller.until("session.created"))["session"]["instructions"] == "Preset."
        for method, path in [("POST", SECRETS), ("GET", "/metrics")]:
            assert (await server.http(method, path, headers=bearer(secret))).status_code == 401
        now = int(time.time())
        expired = ClientSecrets(SecretStr(KEY)).mint(now - 1, {})
        foreign = ClientSecrets(SecretStr("another key")).mint(now + 600, {})
        for bad in (expired, foreign, secret.replace("ek_", "ek_A"), "ek_."):
            assert await handshake(server, GA, bearer(bad)) == 401
        from_a_replica = ClientSecrets(SecretStr(KEY)).mint(now + 600, {})
        assert await handshake(server, GA, bearer(from_a_replica)) == 101


async def test_a_bad_request_for_a_secret_is_refused_clearly():
    long_text = random.Random(0).randbytes(8000).hex()
    bodies = [
        ({"content": b"{"}, 400),
        ({"json": {"expires_after": {"seconds": 10**6}}}, 400),
        ({"json": {"session": {"speed": 99}}}, 400),
        ({"json": {"session": {"instructions": long_text}}}, 400),
        ({"content": b'{"session": {"tools": [{"name": "f", "parameters": {"a": NaN}}]}}'}, 400),
        ({"content": bytes(600_000)}, 413),
    ]
    async with serving(rest_timeout_s=0.5) as server:
        for body, status in bodies:
            response = await server.http("POST", SECRETS, **body)
            assert response.status_code == status and response.json()["error"]["message"]
        unfinished = f"POST {SECRETS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{{"
        for waits in (False, True):
            async with await anyio.connect_tcp("127.0.0.1", server.port) as stream:
                await stream.send(unfinished.encode())
                if waits:
                    with anyio.fail_after(10):
                        assert b" 408 " in await stream.receive()


async def test_foreign_origins_are_refused_unless_allowed():
    async with serving(allow_origins=("https://App.example/",)) as server:
        for origin, status in [
            (f"http://127.0.0.1:{server.port}", 101),
            ("https://app.example", 101),
            ("https://app.example.evil.test", 403),
            ("http://127.0.0.1:1", 403),
            ("null", 403),
            ("http://[", 403),
        ]:
            assert await handshake(server, origin=origin) == status, origin
        foreign = await server.http("POST", SECRETS, headers={"Origin": "https://evil.test"})
        allowed = await server.http("POST", SECRETS, headers={"Origin": "https://app.example"})
    assert foreign.json()["error"]["code"] == "foreign_origin"
    assert allowed.headers["Access-Control-Allow-Origin"] == "https://app.example"


@pytest.mark.parametrize(("key", "foreign_status"), [(None, 403), (KEY, 200)])
async def test_a_keyless_loopback_server_answers_only_to_its_own_names(key, foreign_status):
    async with serving(api_key=key, allow_hosts=("voice.test",)) as server:
        own = dict.fromkeys(["localhost:80", "[::1]", "[::1]:80", "Voice.test:8"], 200)
        foreign = dict.fromkeys(["evil.test", "127.0.0.1.evil.test:80"], foreign_status)
        for host, status in (own | foreign).items():
            response = await server.http("GET", "/v1/models", headers={"Host": host} | bearer(KEY))
            assert response.status_code == status, host


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_listening_beyond_loopback_without_a_key_is_refused_before_binding(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it bound"))
    result = CliRunner().invoke(serve_command, ["--host", host], env={"ANTIPHON_API_KEY": None})
    assert result.exit_code == 1 and "--api-key" in result.output
    assert ServerSettings(host=host, api_key=KEY)
    assert ServerSettings(host=host, allow_unauthenticated=True)


def self_signed(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


async def test_a_call_over_tls(tmp_path):
    certificate = self_signed(tmp_path / "server.pem")
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.load_verify_locations(certificate)
    async with serving(tls_cert=certificate) as server:
        async with dial(f"wss://127.0.0.1:{server.port}", ssl=trust) as caller:
            assert (await caller.reply(modalities=["text"]))["status"] == "completed"
        with pytest.raises((InvalidMessage, OSError)):
            await handshake(server)


async def test_the_client_names_an_unknown_certificate_and_can_be_told_to_trust_it(
    tmp_path, monkeypatch
):
    certificate = self_signed(tmp_path / "server.pem")
    script = Script(voice=Speaker([HummingVoice()], ServerSettings()))
    async with serving(script, tls_cert=certificate) as server:
        url = f"wss://127.0.0.1:{server.port}"
        with pytest.raises(ConnectionFailed, match="CERTIFICATE_VERIFY_FAILED"):
            await synthesize(url, "Hello.")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert len(await synthesize(url, "Hello."))


async def test_an_unusable_certificate_or_port_stops_the_start_with_its_cause(tmp_path):
    (tmp_path / "bad.pem").write_text("not a certificate")
    with pytest.raises(SetupError, match="TLS certificate"):
        await serve(ServerSettings(port=0, tls_cert=tmp_path / "bad.pem"), Script().load)
    async with serving() as server:
        with pytest.raises(SetupError, match=f"cannot listen on 127.0.0.1:{server.port}"):
            await serve(ServerSettings(port=server.port), Script().load)


async def test_a_model_that_cannot_load_stops_a_recording_server_with_its_cause(tmp_path):
    def load(settings):
        raise SetupError("no such model")

    with pytest.raises(SetupError, match="no such model"):
        await serve(ServerSettings(port=0, record_dir=tmp_path), load)


@pytest.mark.parametrize("setting", ["instructions", "phone_instructions"])
async def test_instructions_that_cannot_fit_stop_the_start_with_their_flag(setting):
    class SmallContext(ScriptedLlm):
        def check_fits(self, request):
            if len(request.instructions) > 1000:
                raise InvalidInput("100 tokens fit")

    settings = ServerSettings(port=0, **{setting: "Be kind. " * 200})
    flag = "--" + setting.replace("_", "-")
    with pytest.raises(SetupError, match=f"{flag}: 100 tokens fit"), anyio.fail_after(10):
        await serve(settings, Script(SmallContext()).load)


async def test_no_field_makes_the_server_read_a_path_or_fetch_a_url(tmp_path):
    soundfile.write(recording := tmp_path / "voice.wav", [0.1] * 24_000, 24_000)
    with socket.create_server(("127.0.0.1", 0)) as bait:
        url = f"http://127.0.0.1:{bait.getsockname()[1]}/voice.wav"
        async with serving() as server, server.call(DUPLEX) as caller:
            for place in (str(recording), recording.as_uri(), url):
                error = await caller.refusal("session.update", session={"ref_audio": place})
                assert "reads no paths" in error["message"]
                names = {"model": place, "voice": place}
                await caller.update(**names, input_audio_transcription={"model": place})
                assert (await caller.reply(**names))["status"] == "completed"
            playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
            session = {"ref_audio": data_url(playlist.encode())}
            assert (await caller.refusal("session.update", session=session))["code"] == "bad_audio"
            await caller.update(ref_audio=data_url(recording.read_bytes()))
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


async def test_health_is_good_only_once_the_models_are_loaded():
    loaded = anyio.Event()

    class Slow(Script):
        @asynccontextmanager
        async def load(self, settings):
            await loaded.wait()
            async with super().load(settings) as stages:
                yield stages

    async with serving(Slow(), wait=False) as server:
        health = await server.http("GET", "/health")
        assert (health.status_code, health.json()["status"]) == (503, "loading")
        assert await handshake(server) == 503
        assert (await server.http("GET", "/metrics")).status_code == 200
        loaded.set()
        await eventually(lambda: server.app.state.switchboard)
        assert (await server.http("GET", "/health")).status_code == 200


async def test_the_betas_token_routes_give_secrets_that_open_their_sessions():
    async with serving(api_key="key") as server:
        expiry = {"expires_after": {"anchor": "created_at", "seconds": 60}}
        async with AsyncOpenAI(api_key="key", base_url=f"http://127.0.0.1:{server.port}/v1") as sdk:
            beta = sdk.beta.realtime
            talking = await beta.sessions.create(instructions="Mine.", client_secret=expiry)
            listening = await beta.transcription_sessions.create()
        created = []
        for session in (talking, listening):
            headers = {"Authorization": f"Bearer {session.client_secret.value}", **BETA}
            async with server.connect(headers=headers) as caller:
                await eventually(lambda: caller.events)
                created.append(caller.events[0])
        assert (await server.http("POST", "/v1/realtime/sessions")).status_code == 401
    assert talking.instructions == created[0]["session"]["instructions"] == "Mine."
    assert time.time() < talking.client_secret.expires_at <= time.time() + 60
    assert created[1]["type"] == "transcription_session.created"

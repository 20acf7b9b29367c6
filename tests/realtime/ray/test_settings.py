"""What a replica makes of its arguments and its surroundings."""

import pytest

from antiphon.engine.errors import SetupError
from antiphon.realtime.ray.settings import replica_resources, replica_settings, settings_from


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "10.0.0.5"])
def test_a_replica_behind_an_exposed_proxy_needs_a_key_or_the_flag(host):
    with pytest.raises(SetupError, match="ANTIPHON_API_KEY"):
        replica_settings({}, {"ANTIPHON_API_KEY": ""}, host, cpus=2)
    keyed = replica_settings({}, {"ANTIPHON_API_KEY": "secret"}, host, cpus=2)
    assert keyed.api_key.get_secret_value() == "secret"
    assert replica_settings({"allow-unauthenticated": True}, {}, host, cpus=2).host == host


def test_the_flag_spelled_as_false_text_is_off():
    with pytest.raises(SetupError, match="ANTIPHON_API_KEY"):
        replica_settings({"allow_unauthenticated": "false"}, {}, "0.0.0.0", cpus=2)


@pytest.mark.parametrize(
    ("args", "remedy"),
    [
        ({"host": "127.0.0.1"}, "http_options.host"),
        ({"tls-cert": "chain.pem"}, "ssl_certfile"),
        ({"api_key": "secret"}, "ANTIPHON_API_KEY"),
        ({"llm_api_key": "secret"}, "ANTIPHON_LLM_API_KEY"),
        ({"duplex_gpus": [0, 1]}, "one replica for each"),
        ({"max_sessions": 0}, "max_sessions"),
        ({"max_session": 4}, "max_session"),
    ],
)
def test_arguments_that_could_not_take_effect_are_refused(args, remedy):
    with pytest.raises(SetupError, match=remedy):
        settings_from(args)


@pytest.mark.parametrize(("cpus", "threads", "lanes"), [(0.5, 1, 1), (2, 2, 1), (8, 4, 2)])
def test_a_replica_keeps_to_the_cores_that_ray_gave_it(cpus, threads, lanes):
    settings = replica_settings({}, {}, "127.0.0.1", cpus)
    assert (settings.threads, settings.lanes) == (threads, lanes)


@pytest.mark.parametrize(
    ("args", "cpus", "gpus"),
    [({}, 2, 0), ({"profile": "qwen"}, 2, 1), ({"threads": 4, "lanes": 2}, 8, 0)],
)
def test_reservations_follow_the_settings(args, cpus, gpus):
    assert replica_resources(settings_from(args)) == {"num_cpus": cpus, "num_gpus": gpus}

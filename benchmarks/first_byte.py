"""How early a server sends the first PCM byte of a 20-word sentence."""

import statistics
import time
from contextlib import ExitStack

import click
import httpx

from tests.server_process import server_process

SENTENCE = (
    "The old lighthouse keeper climbed the winding stairs every evening to light the lamp "
    "that guided the fishing boats home."
)


def time_request(client: httpx.Client) -> tuple[float, float]:
    body = {"input": SENTENCE, "response_format": "pcm", "stream": True}
    started = time.perf_counter()
    with client.stream("POST", "/v1/audio/speech", json=body) as response:
        arrivals = [time.perf_counter() - started for _ in response.raise_for_status().iter_raw()]
    return arrivals[0], arrivals[-1]


@click.command(help=__doc__)
@click.option("--url", help="A running server. Without it, one is started.")
@click.option("--rounds", default=11, show_default=True)
def main(url: str | None, rounds: int) -> None:
    with ExitStack() as stack:
        url = url or stack.enter_context(server_process()).http_url
        client = stack.enter_context(httpx.Client(base_url=url, timeout=60))
        times = [time_request(client) for _ in range(rounds)]
    first, last = (statistics.median(column) for column in zip(*times, strict=True))
    ratio = statistics.median(first / last for first, last in times)
    print(f"first byte {first * 1000:.0f} ms, last byte {last * 1000:.0f} ms, ratio {ratio:.2f}")


if __name__ == "__main__":
    main()

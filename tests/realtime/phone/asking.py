import anyio


class Asked:
    """A request that is left running while the test plays the far end."""

    def __init__(self, phone, path, **body):
        self._done = anyio.Event()
        phone.tasks.start_soon(self._ask, phone.server, path, body)

    async def _ask(self, server, path, body):
        self._response = await server.post(path, json=body)
        self._done.set()

    async def response(self):
        await self._done.wait()
        return self._response

import asyncio
import json

import pytest

from tests.support import model_api


class Model:
    """Makes an upstream answer as a model, with `parts` as its reply and `options` for `model_api.answer`."""

    def __init__(self, upstream):
        self.parts, self.options = ["The total of invoice 7 is 120.50 euros, due on Friday."], {}
        self._upstream, upstream.reply = upstream, self.reply

    async def reply(self, request):
        body = json.loads(self._upstream.bodies[-1])
        return await model_api.answer(request, body, self.parts, **self.options)


@pytest.fixture
def model(upstream):
    return Model(upstream)


@pytest.fixture
def logged():
    async def logged(proxy, calls=1):
        """Return the proxy's records. A client can be done with a stream before the proxy is."""
        async with asyncio.timeout(10):
            while len(proxy.calls) < calls:
                await asyncio.sleep(0.001)
        return sorted(proxy.calls, key=lambda record: record.call)

    return logged

"""HTTPS servers for the stand-ins."""

import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web


@asynccontextmanager
async def https(app: web.Application, address: str, context: ssl.SSLContext, port: int = 0) -> AsyncIterator[int]:
    """Serve an application and give its port, by default a free one."""
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, address, port, ssl_context=context).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()

"""Serves TLS on loopback, and passes each byte on to a plain port after a delay.

Run as a process of its own: PORT UPSTREAM_PORT DELAY_SECONDS CERTIFICATE KEY. It knows no HTTP,
which keeps its share of the CPU small.
"""

import asyncio
import ssl
import sys
from contextlib import suppress

from discovery_controller.testing.ports import LOOPBACK


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    with suppress(OSError):
        while data := await source.read(2**18):
            if delay:
                await asyncio.sleep(delay)
            sink.write(data)
            await sink.drain()
    sink.close()


async def serve(port: int, upstream: int, delay: float, certificate: str, key: str) -> None:
    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection(LOOPBACK, upstream)
        await asyncio.gather(_relay(reader, requests, delay), _relay(answers, writer, 0))

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = await asyncio.start_server(connected, LOOPBACK, port, ssl=tls)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    port, upstream, delay, certificate, key = sys.argv[1:]
    asyncio.run(serve(int(port), int(upstream), float(delay), certificate, key))

"""A network with nothing but loopback, for servers that listen on every address whatever they are told."""

import asyncio
import contextlib
import ipaddress
import subprocess
import sys
from pathlib import Path

WITH_ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def skip_without_namespaces():
    import pytest

    if subprocess.run(["env", *WITH_ONLY_LOOPBACK, "true"]).returncode != 0:
        pytest.skip("this server is started only in a network namespace of its own, which this system does not allow")


class Network:
    """`enter` goes before a command that is to run inside. The Unix socket `door` leads to `port` there."""

    def __init__(self, door, port):
        skip_without_namespaces()
        self.door = str(door)
        command = [*WITH_ONLY_LOOPBACK, sys.executable, __file__, self.door, str(port)]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline()
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--user", "--net", "--preserve-credentials"]

    def listening_addresses(self):
        tables = [Path(f"/proc/{self._holder.pid}/net/{name}") for name in ("tcp", "tcp6")]
        rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
        return {str(ipaddress.ip_address(bytes.fromhex(row[1].split(":")[0])[::-1])) for row in rows if row[3] == "0A"}

    def close(self):
        self._holder.communicate()


async def _copy(reader, writer):
    with contextlib.suppress(ConnectionError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


async def _forward(door, port):
    async def connect(reader, writer):
        with contextlib.suppress(ConnectionError), contextlib.closing(writer):
            inner_reader, inner_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(_copy(reader, inner_writer), _copy(inner_reader, writer))

    await asyncio.start_unix_server(connect, door)
    print("open", flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(_forward(sys.argv[1], int(sys.argv[2])))

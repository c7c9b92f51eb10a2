"""One `troupe serve` child process on loopback."""

import asyncio
import subprocess
import sys
import threading
from collections import deque
from contextlib import suppress

import aiohttp
import psutil
from yarl import URL

from troupe_ray.arguments import STDIN_FLAG

PROBE_TIMEOUT = aiohttp.ClientTimeout(total=10)
START_POLL_SECONDS = 0.05
STOP_SECONDS = 10
LOG_TAIL_LINES = 5


class EngineError(RuntimeError):
    """The engine did not start, has exited or does not answer."""


class Engine:
    """The child holds the other end of a pipe on its standard input, and exits when that closes,
    so it ends with this process however this process ends. The child may be a script, with the
    server somewhere below it."""

    url: URL

    def __init__(self, command: list[str]) -> None:
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, errors="replace"
            )
        except OSError as error:
            raise EngineError(
                f"cannot run {command[0]!r} on this node: {error.strerror}; put it on PATH or "
                "give its path as `program`"
            ) from error
        self._server: psutil.Process | None = None
        self._log_tail: deque[str] = deque(maxlen=LOG_TAIL_LINES)
        self._log_copier = threading.Thread(target=self._copy_log, daemon=True)
        self._log_copier.start()
        self.http = aiohttp.ClientSession(
            # With a connection for each request, none can meet the engine's idle timeout.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(),
            auto_decompress=False,  # A reply is passed on as it is, with its Content-Encoding.
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def wait_until_ready(self) -> None:
        """There is no deadline, since a model may take hours to download."""
        while (found := self._find_server()) is None:
            await self._pause()
        self._server, port = found
        self.url = URL.build(scheme="http", host="127.0.0.1", port=port)
        while True:
            with suppress(EngineError):
                await self.get("/health")
                return
            await self._pause()

    async def get(self, path: str) -> str:
        self._check_running()
        try:
            async with self.http.get(self.url.with_path(path), timeout=PROBE_TIMEOUT) as reply:
                reply.raise_for_status()
                return await reply.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise EngineError(f"the engine failed GET {path}: {error!r}") from error

    async def stop(self) -> None:
        """SIGTERM first, so that the engine's stat loggers write what they hold."""
        await self.http.close()
        with suppress(psutil.NoSuchProcess):
            (self._server or self._process).terminate()
        try:
            await asyncio.to_thread(self._process.wait, STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
        assert self._process.stdin is not None
        self._process.stdin.close()  # Ends a server that has outlived its script.

    async def _pause(self) -> None:
        await asyncio.sleep(START_POLL_SECONDS)
        self._check_running()

    def _check_running(self) -> None:
        if (status := self._process.poll()) is None:
            return
        self._log_copier.join(timeout=1)
        tail = "".join(self._log_tail)
        raise EngineError(f"the engine exited with status {status}. Its log ends:\n{tail}")

    def _find_server(self) -> tuple[psutil.Process, int] | None:
        """With its port. The log names that too, but not at every --log-level."""
        with suppress(psutil.Error):
            child = psutil.Process(self._process.pid)
            for process in [child, *child.children(recursive=True)]:
                if (port := server_port(process)) is not None:
                    return process, port
        return None

    def _copy_log(self) -> None:
        assert self._process.stderr is not None
        for line in self._process.stderr:
            self._log_tail.append(line)
            print(line, end="", file=sys.stderr, flush=True)


def server_port(process: psutil.Process) -> int | None:
    """The flag tells the server from whatever else a script has started."""
    with suppress(psutil.Error):
        if STDIN_FLAG in process.cmdline():
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN:
                    return int(connection.laddr.port)
    return None

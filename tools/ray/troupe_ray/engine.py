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

PROBE_TIMEOUT = aiohttp.ClientTimeout(total=10)
START_POLL_SECONDS = 0.05
STOP_SECONDS = 10
LOG_TAIL_LINES = 5


class EngineError(RuntimeError):
    """The engine did not start, has exited or does not answer."""


class Engine:
    """The child holds the other end of a pipe on its standard input, and exits when that closes,
    so it ends with this process however this process ends."""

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
        self._log_tail: deque[str] = deque(maxlen=LOG_TAIL_LINES)
        self._log_copier = threading.Thread(target=self._copy_log, daemon=True)
        self._log_copier.start()
        self.http = aiohttp.ClientSession(
            # With a connection for each request, none can meet the engine's idle timeout.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        )

    async def wait_until_ready(self) -> None:
        """There is no deadline, since a model may take hours to download."""
        while (port := self._listening_port()) is None:
            await self._pause()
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
        self._process.terminate()
        try:
            await asyncio.to_thread(self._process.wait, STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    async def _pause(self) -> None:
        await asyncio.sleep(START_POLL_SECONDS)
        self._check_running()

    def _check_running(self) -> None:
        if (status := self._process.poll()) is None:
            return
        self._log_copier.join(timeout=1)
        tail = "".join(self._log_tail)
        raise EngineError(f"the engine exited with status {status}. Its log ends:\n{tail}")

    def _listening_port(self) -> int | None:
        """The log names the port too, but not at every --log-level."""
        with suppress(psutil.Error):
            for connection in psutil.Process(self._process.pid).net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN:
                    return int(connection.laddr.port)
        return None

    def _copy_log(self) -> None:
        assert self._process.stderr is not None
        for line in self._process.stderr:
            self._log_tail.append(line)
            print(line, end="", file=sys.stderr, flush=True)

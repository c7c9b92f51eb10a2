"""Passes one HTTP request from Ray's proxy to the engine, and the reply back."""

import json
import string
from collections.abc import Iterable
from urllib.parse import quote

import aiohttp
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send
from yarl import URL

HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"transfer-encoding", b"upgrade"}
NOT_FOR_ENGINE = HOP_BY_HOP | {b"expect"}
# Ray's proxy adds these to every reply, and the request's id is the one that the engine got.
NOT_FOR_CLIENT = HOP_BY_HOP | {b"date", b"server", b"x-request-id"}

END_OF_EVENT = b"\n\n"
ENGINE_LOST = "the replica lost its engine and will be replaced; send the request again"


class Relay(Response):
    """A response that does the whole exchange while it is sent. Ray cancels it if the client
    goes; that closes the connection to the engine, which aborts the request."""

    def __init__(self, http: aiohttp.ClientSession, engine_url: URL) -> None:
        super().__init__()
        self._http = http
        self._engine_url = engine_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with await self._forward(Request(scope, receive)) as reply:
                if reply.content_type == "text/event-stream":
                    await send_head(send, reply.status, reply.raw_headers)
                    await send_events(send, reply.content, lost_events(scope))
                else:
                    body = await reply.read()
                    await send_head(send, reply.status, reply.raw_headers)
                    await send_body(send, body, is_last=True)
        except aiohttp.ClientError:
            lost = Response(lost_body(scope), 503, {"Retry-After": "1"}, "application/json")
            await lost(scope, receive, send)

    async def _forward(self, request: Request) -> aiohttp.ClientResponse:
        has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
        return await self._http.request(
            request.method,
            URL(f"{self._engine_url}{target_of(request.scope)}", encoded=True),
            headers=[
                (name.decode(), value.decode(errors="replace"))
                for name, value in request.headers.raw
                if name not in NOT_FOR_ENGINE
            ],
            # As it comes, so that the engine can refuse a large body before it is all held here.
            data=request.stream() if has_body else None,
            allow_redirects=False,
        )


def target_of(scope: Scope) -> str:
    """The path and the query as the client wrote them, less the application's route prefix."""
    segments = scope["raw_path"].split(b"/")[scope["root_path"].count("/") + 1 :]
    query = b"?" + scope["query_string"] if scope["query_string"] else b""
    return quote(b"/" + b"/".join(segments) + query, safe=string.punctuation)


def is_anthropic(scope: Scope) -> bool:
    return target_of(scope).startswith("/v1/messages")


def lost_body(scope: Scope) -> str:
    """The error of a lost engine, in the form of the request's API."""
    if is_anthropic(scope):
        return json.dumps(
            {"type": "error", "error": {"type": "overloaded_error", "message": ENGINE_LOST}}
        )
    return error_body(503, "ServiceUnavailableError", ENGINE_LOST)


def error_body(status: int, kind: str, message: str) -> str:
    """In OpenAI's form."""
    return json.dumps({"error": {"message": message, "type": kind, "param": None, "code": status}})


def lost_events(scope: Scope) -> bytes:
    """The same, to end a stream. Anthropic's SDK would skip an event that has no name."""
    if is_anthropic(scope):
        return f"event: error\ndata: {lost_body(scope)}\n\n".encode()
    return f"data: {lost_body(scope)}\n\ndata: [DONE]\n\n".encode()


async def send_events(send: Send, events: aiohttp.StreamReader, if_lost: bytes) -> None:
    """Sends whole events only, so that an error event can follow at any time."""
    partial = b""
    try:
        async for chunk in events.iter_any():
            whole, end, partial = (partial + chunk).rpartition(END_OF_EVENT)
            if end:
                await send_body(send, whole + end, is_last=False)
    except aiohttp.ClientError:
        partial = if_lost
    await send_body(send, partial, is_last=True)


async def send_head(send: Send, status: int, headers: Iterable[tuple[bytes, bytes]]) -> None:
    kept = [(name.lower(), value) for name, value in headers if name.lower() not in NOT_FOR_CLIENT]
    await send({"type": "http.response.start", "status": status, "headers": kept})


async def send_body(send: Send, body: bytes, *, is_last: bool) -> None:
    await send({"type": "http.response.body", "body": body, "more_body": not is_last})

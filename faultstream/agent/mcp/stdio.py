"""Injects faults into an agent's MCP tool calls, by relaying messages to a stdio server run as a child."""

import asyncio
import contextlib
import json
import logging
import os
import sys
import threading
import uuid
from asyncio.subprocess import PIPE, Process
from collections.abc import Sequence
from pathlib import Path

import psutil

from faultstream.agent.calls import TOOL_CALL, Call, Change, matches, tool_call
from faultstream.agent.config import load_config
from faultstream.agent.edits import Edit, Json, edit_mcp_result
from faultstream.agent.effects import Channel, SyntheticReply, run_call
from faultstream.agent.engine import FaultEngine
from faultstream.agent.history import Snapshot
from faultstream.agent.log import write_log
from faultstream.agent.rules.messages import Drop
from faultstream.agent.rules.tools import SchemaDrift
from faultstream.errors import InputError
from faultstream.redaction import program_name
from faultstream.tasks import first_of

EXIT_GRACE_S = 5
"""How long a server has to end by itself, once its input is closed."""
TERMINATE_GRACE_S = 1
_NO_LIMIT = sys.maxsize

RequestId = str | int | float

logger = logging.getLogger(__name__)


async def run_mcp(config: Path, log: Path, service: str, command: Sequence[str], stop: asyncio.Event) -> int:
    """Relay until the client leaves, the server ends or `stop` is set.

    Return the server's exit code, or 0 for a server that had to be ended.
    """
    engine = FaultEngine(load_config(config, log))
    for rule in engine.rules:
        if rule.service not in (None, service):
            logger.warning(
                '%s: the rule "%s" is for "%s", and --service is "%s"', config, rule.id, rule.service, service
            )
    with write_log(log, engine, note_holds=True):
        try:
            server = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, limit=_NO_LIMIT)
        except OSError as error:
            raise InputError(f"{program_name(command[0])}: cannot be run: {error.strerror}") from None
        relay = McpRelay(engine, service, server, stop)
        try:
            await first_of(relay.follow_client(), relay.follow_server(), stop.wait())
            code = 0 if stop.is_set() else server.returncode or 0
            return code if code >= 0 else 128 - code
        finally:
            await relay.close()
            await _stop_server(server)


def _standard_input() -> asyncio.StreamReader:
    """Read stdin on a thread. The event loop cannot poll a file, and would leave a terminal non-blocking."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(limit=_NO_LIMIT)

    def read() -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            with contextlib.suppress(OSError):
                while data := os.read(0, 2**16):
                    loop.call_soon_threadsafe(reader.feed_data, data)
            loop.call_soon_threadsafe(reader.feed_eof)

    threading.Thread(target=read, daemon=True).start()
    return reader


async def _stop_server(server: Process) -> None:
    """Stop the server and its descendants, because the command is often a launcher such as npx."""
    processes: list[psutil.Process] = []
    if server.returncode is None:
        with contextlib.suppress(psutil.Error):
            root = psutil.Process(server.pid)
            processes = [root, *root.children(recursive=True)]
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for process in processes:
            with contextlib.suppress(psutil.Error):
                send_signal(process)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(TERMINATE_GRACE_S):
                await server.wait()


class RpcMessage:
    """One JSON-RPC message. A line that is not a JSON object has no fields."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.fields: Json = {}
        with contextlib.suppress(ValueError, RecursionError):
            self.fields = _object(json.loads(raw))

    @classmethod
    def of(cls, fields: Json) -> "RpcMessage":
        return cls(json.dumps(fields, separators=(",", ":")).encode() + b"\n")

    def replace(self, **fields: object) -> "RpcMessage":
        return RpcMessage.of(self.fields | fields)

    @property
    def id(self) -> RequestId | None:
        return _request_id(self.fields.get("id"))

    @property
    def params(self) -> Json:
        return _object(self.fields.get("params"))

    @property
    def result(self) -> Json:
        return _object(self.fields.get("result"))


class McpRelay:
    """Applies faults to tool calls, and forwards the other messages unchanged."""

    def __init__(self, engine: FaultEngine, service: str, server: Process, stop: asyncio.Event) -> None:
        assert server.stdin
        assert server.stdout
        self._engine, self._service, self._stop = engine, service, stop
        self._server, self._server_input, self._server_output = server, server.stdin, server.stdout
        self._read_only: dict[str, bool] = {}
        self._tool_list_ids: set[RequestId] = set()
        self._calls: dict[RequestId, asyncio.Task[None]] = {}
        self._replies: dict[RequestId, asyncio.Future[RpcMessage]] = {}

    async def follow_client(self) -> None:
        async for raw in _standard_input():
            line = RpcMessage(raw)
            method, name = line.fields.get("method"), line.params.get("name")
            if method == TOOL_CALL and line.id is not None and isinstance(name, str):
                call = self._describe(name, line.params.get("arguments") or {})
                self._calls[line.id] = asyncio.create_task(self._run_call(line.id, call, line))
                await asyncio.sleep(0)  # Let the task send this call before the next message.
                continue
            if method == "tools/list" and line.id is not None:
                self._tool_list_ids.add(line.id)
            elif method == "notifications/cancelled":
                cancelled = _request_id(line.params.get("requestId"))
                if cancelled in self._calls:
                    self._calls[cancelled].cancel()
            self._to_server(raw)
        self._server_input.close()
        await asyncio.sleep(EXIT_GRACE_S)

    async def follow_server(self) -> None:
        async for raw in self._server_output:
            line = RpcMessage(raw)
            # A message with a method is the server's own request, whose id may equal one of the client's.
            reply_to = None if "method" in line.fields else line.id
            if reply_to in self._replies:
                if not (reply := self._replies.pop(reply_to)).cancelled():
                    reply.set_result(line)
                    await asyncio.sleep(0)  # Let the call's task send this reply before the next message.
            elif reply_to in self._tool_list_ids:
                self._tool_list_ids.remove(reply_to)
                self._to_client(self._learn_tools(line).raw)
            else:
                self._to_client(raw)
        await self._server.wait()

    async def close(self) -> None:
        calls = list(self._calls.values())
        for task in calls:
            task.cancel()
        await asyncio.gather(*calls, return_exceptions=True)

    async def ask(self, id: RequestId, request: RpcMessage) -> RpcMessage:
        self._replies[id] = asyncio.get_running_loop().create_future()
        self._to_server(request.raw)
        return await self._replies[id]

    def _to_server(self, line: bytes) -> None:
        if not self._server_input.is_closing():
            self._server_input.write(line)

    def _to_client(self, line: bytes) -> None:
        try:
            while line:
                line = line[os.write(sys.stdout.fileno(), line) :]
        except BrokenPipeError:
            self._stop.set()

    async def _run_call(self, id: RequestId, call: Call, request: RpcMessage) -> None:
        try:
            answer = await run_call(self._engine, call, _McpChannel(self, id, request))
        finally:
            self._calls.pop(id, None)
        self._to_client((_synthetic_result(id, answer) if isinstance(answer, SyntheticReply) else answer).raw)

    def _describe(self, name: str, arguments: object) -> Call:
        name = name.encode(errors="replace").decode()
        read = self._read_only.get(name) or matches(name, self._engine.config.read_tools)
        return tool_call(self._service, name, json.dumps(arguments, sort_keys=True).encode(), read=read)

    def _learn_tools(self, listing: RpcMessage) -> RpcMessage:
        """Note which tools are read-only, and drop the output schema of any whose results a rule reshapes.

        A client checks results against that schema, and would raise before the agent saw the fault.
        """
        reshaping = [rule for rule in self._engine.rules if isinstance(rule, SchemaDrift | Drop)]
        tools, changed = listing.result.get("tools"), False
        for tool in map(_object, tools if isinstance(tools, list) else ()):
            name = str(tool.get("name"))
            self._read_only[name] = _object(tool.get("annotations")).get("readOnlyHint") is True
            call = self._describe(name, {})
            if "outputSchema" in tool and any(rule.can_reach(call) for rule in reshaping):
                del tool["outputSchema"]
                changed = True
        return RpcMessage.of(listing.fields) if changed else listing


class _McpChannel(Channel[RpcMessage]):
    def __init__(self, relay: McpRelay, id: RequestId, request: RpcMessage) -> None:
        self._relay, self._id, self._request = relay, id, request
        self._delivered = False

    async def deliver(self) -> RpcMessage:
        if self._delivered:  # The protocol forbids using an id twice.
            id = uuid.uuid4().hex
            return await self._relay.ask(id, self._request.replace(id=id))
        self._delivered = True
        return await self._relay.ask(self._id, self._request)

    def status(self, reply: RpcMessage) -> int:
        if "error" in reply.fields or reply.result.get("isError"):
            return 500
        return 200 if reply.result.get("resultType", "complete") == "complete" else 100

    def edit_request(self, edit: Edit) -> list[Change]:
        arguments, changed = edit(self._request.params.get("arguments"))
        if changed:
            self._request = self._request.replace(params=self._request.params | {"arguments": arguments})
        return changed

    async def edit_reply(self, reply: RpcMessage, edit: Edit) -> tuple[RpcMessage, list[Change]]:
        result, changed = edit_mcp_result(reply.result, edit)
        return reply.replace(result=result), changed

    async def snapshot(self, reply: RpcMessage) -> Snapshot:
        content = {key: value for key, value in reply.result.items() if key != "_meta"}
        return Snapshot(json.dumps(content).encode())

    def restore(self, reply: RpcMessage, snapshot: Snapshot) -> RpcMessage:
        meta = {key: value for key, value in reply.result.items() if key == "_meta"}
        return reply.replace(result=json.loads(snapshot.content) | meta)


def _synthetic_result(id: RequestId, answer: SyntheticReply) -> RpcMessage:
    content = [{"type": "text", "text": answer.text}]
    result = {"content": content, "isError": answer.is_error, "resultType": "complete"}
    return RpcMessage.of({"jsonrpc": "2.0", "id": id, "result": result})


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _request_id(value: object) -> RequestId | None:
    return value if isinstance(value, RequestId) else None

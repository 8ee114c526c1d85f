"""The official MCP SDK's client, authenticated with an agent's token."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from infra.demo.environment import TIMEOUT_SECONDS
from infra.demo.scenario import Json, check_condition


@asynccontextmanager
async def connect_client(url: str, token: str) -> AsyncIterator[Client]:
    headers = {"Authorization": f"Bearer {token}"}
    async with (
        httpx2.AsyncClient(
            headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
        ) as http_client,
        Client(streamable_http_client(url, http_client=http_client)) as client,
    ):
        yield client


async def call_tool(url: str, token: str, tool: str, arguments: Json) -> None:
    async with connect_client(url, token) as client:
        result = await client.call_tool(tool, arguments)
    check_condition(not result.is_error, f"{tool} failed: {result.content}")

"""The reconcile function. Cloud Scheduler calls it to run one sweep."""

import asyncio
from collections.abc import Sequence

import functions_framework.aio
from starlette.requests import Request
from starlette.responses import Response

from functions.reconcile.sweep import SWEEP_TIMEOUT_SECONDS, sweep_tenants
from shared.agents.tenants import Tenant
from shared.base import logs
from shared.base.web import map_errors, require_post
from shared.runtime import Runtime, get_deployed_runtime
from shared.state.sweeps import SweepReport


@functions_framework.aio.http
async def reconcile(request: Request) -> Response:
    return await handle_request(request, get_deployed_runtime())


@map_errors("sweep failed")
async def handle_request(request: Request, runtime: Runtime) -> Response:
    require_post(request)
    await asyncio.to_thread(run_sweep, runtime)
    return Response(status_code=204)


def run_sweep(
    runtime: Runtime,
    tenants: Sequence[Tenant] = (),
    timeout_seconds: float = SWEEP_TIMEOUT_SECONDS,
) -> dict[str, SweepReport]:
    """Sweep `tenants`, or all of them by default, and return their reports by name."""
    reports = sweep_tenants(tenants or list(runtime.tenants.values()), timeout_seconds)
    runtime.backend.purge_expired(runtime.clock.now())
    logs.info("sweep finished", complete=all(report.complete for report in reports.values()))
    return reports

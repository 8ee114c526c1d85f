"""An in-memory GitHub and Linear for the demo, the tests and the simulation."""

from infra.sandbox.forge import Forge
from infra.sandbox.github.forge import GitHub
from infra.sandbox.history import Change, attribute_changes_to
from infra.sandbox.linear.forge import Linear
from infra.sandbox.messages import ConnectionDropped, Exchange, Request, Response, TimedOut
from infra.sandbox.transports import InProcessAdapter, mount_forges, serve_forge
from infra.sandbox.webhooks import Hook, Webhook

__all__ = [
    "Change",
    "ConnectionDropped",
    "Exchange",
    "Forge",
    "GitHub",
    "Hook",
    "InProcessAdapter",
    "Linear",
    "Request",
    "Response",
    "TimedOut",
    "Webhook",
    "attribute_changes_to",
    "mount_forges",
    "serve_forge",
]

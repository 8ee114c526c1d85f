"""The sandbox GitHub and its set-up methods."""

import time
from collections.abc import Callable

from infra.sandbox.github import api
from infra.sandbox.github.actor import Actor
from infra.sandbox.github.model import App, Permission, Repo
from infra.sandbox.github.state import GitHubState
from infra.sandbox.messages import Request, Response
from infra.sandbox.webhooks import Hook


class GitHub(GitHubState):
    """Starts with one App, `app`, which receives the webhooks of every repository."""

    def __init__(
        self,
        *,
        now: Callable[[], float] = time.time,
        seed: object = 0,
        origin: str = "http://github.localhost",
        log: bool = True,
        enterprise: bool = False,
        app_slug: str = "acme-agents",
        webhook_secret: str = "github-webhook-secret",
    ) -> None:
        super().__init__(now=now, seed=seed, origin=origin, log=log, enterprise=enterprise)
        self.app = self.create_app(app_slug, webhook_secret=webhook_secret)
        self.hook = self.webhooks.hooks[0]
        self.bot = Actor(self, self.app.bot)

    def create_app(self, slug: str, *, webhook_secret: str | None = None) -> App:
        """Create an App and install it on every repository. `webhook_secret` enables webhooks."""
        with self.transaction():
            hook = None if webhook_secret is None else Hook(slug, webhook_secret)
            app = App(self.generate_id(), slug, self.get_or_create_account(f"{slug}[bot]"), hook)
            app.bot.app = app
            self.apps.append(app)
            if hook:
                self.webhooks.hooks.append(hook)
            for repo in self.repos.values():
                self.install_app(app, repo.owner)
            return app

    def create_repo(self, full_name: str, *, private: bool = False) -> Repo:
        with self.transaction():
            return self.add_repo(full_name, private=private)

    def create_user(self, login: str, permission: Permission = "write") -> Actor:
        with self.transaction():
            return Actor(self, self.get_or_create_account(login, permission=permission))

    def create_untrusted_user(self, login: str) -> Actor:
        return self.create_user(login, "none")

    def create_bot(self, slug: str) -> Actor:
        return self.create_user(f"{slug}[bot]", "none")

    def approve_manifest(self, slug: str) -> str:
        """Simulate the browser step of the App manifest flow, and return the single-use code."""
        with self.transaction():
            code = self.generate_hex()
            self.manifests[code] = self.create_app(slug, webhook_secret=self.generate_hex())
            return code

    def revoke_installation_tokens(self) -> None:
        with self.transaction():
            self.credentials = {
                token: credential
                for token, credential in self.credentials.items()
                if credential.account is None
            }

    def _build_response(self, request: Request) -> Response:
        return api.build_response(self, request)

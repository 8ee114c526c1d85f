"""The sandbox Linear and its set-up methods."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from graphql import GraphQLSchema

from infra.sandbox.linear import api
from infra.sandbox.linear.actor import Actor
from infra.sandbox.linear.model import (
    App,
    ExternalUser,
    Integration,
    Label,
    LinearError,
    NamedEntity,
    Project,
    Team,
    User,
    WorkflowState,
)
from infra.sandbox.linear.workspace import Workspace
from infra.sandbox.messages import Request, Response
from infra.sandbox.webhooks import Hook

_DEFAULT_STATES = {
    "Backlog": "backlog",
    "Todo": "unstarted",
    "In Progress": "started",
    "In Review": "started",
    "Done": "completed",
    "Canceled": "canceled",
    "Duplicate": "duplicate",
}


class Linear(Workspace):
    """Starts with one OAuth app, `app`, which receives the webhooks."""

    def __init__(
        self,
        *,
        now: Callable[[], float] = time.time,
        seed: object = 0,
        origin: str = "http://linear.localhost",
        log: bool = True,
        schema: GraphQLSchema | None = None,
        app_name: str = "acme-agents",
        webhook_secret: str = "linear-webhook-secret",
    ) -> None:
        super().__init__(now=now, seed=seed, origin=origin, log=log)
        self.schema = schema or api.load_compact_schema()
        self.app = self.create_app(app_name, webhook_secret=webhook_secret)
        self.hook = self.app.hook
        self.bot = Actor(self, self.app.user)

    def create_app(self, name: str, *, webhook_secret: str) -> App:
        with self.transaction():
            user = self.add_entity(User, name=name, app=True)
            app = App(
                user, self.generate_hex(32), self.generate_hex(32), Hook(name, webhook_secret)
            )
            self.apps.append(app)
            self.webhooks.hooks.append(app.hook)
            return app

    def create_user(self, name: str, *, guest: bool = False) -> Actor:
        return self._create_actor(User, name=name, guest=guest)

    def create_bot(self, name: str) -> Actor:
        """Create the app user of a third-party agent."""
        return self._create_actor(User, name=name, app=True)

    def create_integration(self, name: str) -> Actor:
        return self._create_actor(Integration, name=name)

    def create_untrusted_user(self, name: str) -> Actor:
        return self._create_actor(ExternalUser, name=name)

    def create_team(self, key: str, states: Mapping[str, str] = _DEFAULT_STATES) -> Team:
        """`states` maps each workflow state's name to its type."""
        with self.transaction():
            team = self.add_entity(Team, key=key, name=key.title())
            for name, state_type in states.items():
                self.create_state(team, name, state_type)
            return team

    def create_project(self, name: str) -> Project:
        with self.transaction():
            return self.add_entity(Project, name=name, slug_id=self.generate_hex(12))

    def create_label(self, name: str, team: Team | None = None) -> Label:
        with self.transaction():
            return self.add_entity(Label, name=name, team=team)

    def create_state(self, team: Team, name: str, state_type: str) -> WorkflowState:
        with self.transaction():
            state = self.add_entity(
                WorkflowState, team=team, name=name, type=state_type, position=len(team.states)
            )
            team.states.append(state)
            return state

    def delete_state(self, team: Team, name: str) -> None:
        with self.transaction():
            state = team.get_state(name)
            if any(
                issue.state is state and not issue.archived_at for issue in team.issues.values()
            ):
                raise LinearError("A workflow state that has issues cannot be deleted")
            team.states.remove(state)
            self.remove_entity(state)

    def revoke_oauth_tokens(self) -> None:
        with self.transaction():
            self.credentials = {
                header: credential
                for header, credential in self.credentials.items()
                if not header.startswith("Bearer ")
            }

    def _create_actor(self, entity_type: type[NamedEntity], **fields: Any) -> Actor:
        with self.transaction():
            return Actor(self, self.add_entity(entity_type, **fields))

    def _build_response(self, request: Request) -> Response:
        return api.build_response(self, self.schema, request)

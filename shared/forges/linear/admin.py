"""Diagnoses the bot's access to Linear's teams, and their workflow states."""

from shared.base.errors import InvalidArgument
from shared.forges.admin import ForgeAdmin
from shared.forges.findings import Finding, Findings, format_cause
from shared.forges.linear import queries, states, wire
from shared.forges.linear.client import LinearClient
from shared.forges.linear.config import LinearConfig
from shared.model.artifacts import State

_TRANSITION_VERBS: dict[State, str] = {"closed": "close", "open": "reopen"}


class LinearAdmin(ForgeAdmin[LinearConfig, LinearClient]):
    credentials_remedy = (
        "Check api_url, and api_key or client_id and client_secret. "
        "An application needs client credentials enabled in its settings."
    )

    def check_bot(self) -> Findings:
        bot_name = self.client.get_own_user().name
        teams = list(self.client.api.iterate_nodes(wire.Team, queries.TEAMS))
        if not teams:
            remedy = "Give it access to a team in Linear's settings."
            yield Finding("failure", f"{bot_name} can access no team.", remedy)
            return
        yield Finding(
            "ok", f"{bot_name} can access the teams {', '.join(team.key for team in teams)}."
        )
        for team in teams:
            yield from self._check_workflow(team)

    def _check_workflow(self, team: wire.Team) -> Findings:
        """Warn if closing or reopening an issue has no unambiguous target state."""
        api = self.client.api
        workflow = list(api.iterate_nodes(wire.WorkflowState, queries.STATES, team=team.id))
        for state, verb in _TRANSITION_VERBS.items():
            try:
                states.resolve_status(workflow, team.key, state, None)
            except InvalidArgument as error:
                remedy = (
                    f"Tell agents to pass workflow_state when they {verb} an issue of {team.key}, "
                    "or give the team one state of that type."
                )
                yield Finding("warning", format_cause(error), remedy)

"""Records notifications while both a webhook and a sweep report each change."""

from dataclasses import dataclass

import pytest

from infra.demo.scenario import summarize_notification


@dataclass
class NotificationRecorder:
    """Reports a change through `first_source`, then asserts that the other source adds nothing."""

    forge_fixture: object
    agents: list
    first_source: str

    def record(self, action):
        """Run `action`, and return one list of notifications for each agent."""
        webhooks = self.forge_fixture.webhooks
        if self.first_source == "webhook":
            action()
            report_again = self._run_sweep
        else:
            with webhooks.use_delivery_mode("delayed"):
                action()
            self._run_sweep()
            report_again = webhooks.release_delayed
        inboxes = [agent.drain_inbox() for agent in self.agents]
        report_again()
        assert [agent.drain_summaries() for agent in self.agents] == [[]] * len(self.agents)
        return inboxes

    def record_summaries(self, action):
        return [list(map(summarize_notification, inbox)) for inbox in self.record(action)]

    def record_changed_fields(self, action):
        """Return each notification's `changed` list. A sweep cannot tell who made an edit."""
        return [[entry["changed"] for entry in inbox] for inbox in self.record(action)]

    def _run_sweep(self):
        assert not self.forge_fixture.environment.run_sweep().problems


@pytest.fixture(params=["webhook", "sweep"], ids="{}-first".format)
def recorder(request, forge_fixture, agent_a, agent_b):
    return NotificationRecorder(forge_fixture, [agent_a, agent_b], first_source=request.param)

def sweep_and_drain(environment, *agents):
    """Run a sweep, and return a list of notification summaries for each of `agents`.

    Also assert that two further sweeps produce no notification.
    """
    assert environment.run_sweep().complete
    summaries = [agent.drain_summaries() for agent in agents]
    for delay_seconds in (0, 300):
        environment.clock.advance(delay_seconds)
        environment.run_sweep()
        assert [agent.drain_summaries() for agent in agents] == [[] for _ in agents]
    return summaries

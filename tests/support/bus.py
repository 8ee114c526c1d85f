"""Synchronous consumption of the local bus."""

from infra.local.consumer import handle_lease


def drain_topic(bus, topic, handler) -> int:
    """Handle every due message on the calling thread, and return the number of deliveries."""
    delivery_count = 0
    while lease := bus.lease(topic):
        handle_lease(bus, lease, handler)
        delivery_count += 1
    return delivery_count

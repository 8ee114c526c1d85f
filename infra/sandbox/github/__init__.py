"""The sandbox GitHub: its state, user actions and its REST API."""

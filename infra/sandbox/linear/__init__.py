"""The sandbox Linear: its state, user actions and its GraphQL API."""

"""Half-price calls through a service's batch API."""

"""Skills over HTTP."""

from skillyard.servers.http.app import HttpApp
from skillyard.servers.http.exchange import Reply, Request

__all__ = ["HttpApp", "Reply", "Request"]

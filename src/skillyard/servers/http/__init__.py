"""Skills over HTTP."""

from skillyard.servers.http.app import HttpApp
from skillyard.servers.http.messages import Reply, Request

__all__ = ["HttpApp", "Reply", "Request"]

"""A proxy that puts faults between a client and the lab's API server or UFM."""

from .fronts import before_api_server, before_ufm
from .proxy import Fault, Proxy, Request

__all__ = ["Fault", "Proxy", "Request", "before_api_server", "before_ufm"]

"""The one logger. What must not reach the wire goes here."""

import logging

log = logging.getLogger("agentstream")

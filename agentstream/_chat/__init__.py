"""`ChatApp`: answers that outlive their readers."""

from .app import ChatApp, allow_all

__all__ = ["ChatApp", "allow_all"]

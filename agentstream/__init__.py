"""Put any Python agent behind the Vercel AI SDK's `useChat`.

PYTEST_DONT_REWRITE: pytest would warn that it came too late to rewrite this plugin's package.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:
    # pytest imports this package for its plugin in every run, so nothing loads until it is used.
    def __getattr__(name):
        from importlib import import_module

        if name in ("events", "manifest", "sources", "stores", "testing"):
            return import_module(f"{__name__}.{name}")
        if name == "__all__" or not name.startswith("_"):
            api = import_module(f"{__name__}._api")
            if name == "__all__" or name in api.__all__:
                return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")

"""Serve the chat on loopback, with the model that the environment names."""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path

import uvicorn

from .app import PAGE, create_app
from .models import model_from


def main() -> None:
    port = os.environ.get("PORT") or "8000"
    data = Path(os.environ.get("CHAT_DATA") or Path(__file__).parent / "data")
    if not PAGE.is_dir():
        sys.exit(f"The page is not built. Run `npm install && npm run build` in {PAGE.parent}.")
    try:
        model = model_from(os.environ)
    except ValueError as error:
        sys.exit(str(error))
    try:
        data.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"Cannot keep the chats in {data}: {error}. Set CHAT_DATA to another folder.")
    try:
        listener = socket.create_server(("127.0.0.1", int(port)))
    except (OSError, OverflowError, ValueError) as error:
        sys.exit(f"Cannot listen on port {port!r}: {error}. Set PORT to another one.")

    print(f"Open http://127.0.0.1:{listener.getsockname()[1]} (model: {model.name})", flush=True)
    app = create_app(model, data)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()

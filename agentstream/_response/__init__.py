"""The plain mount: one turn as one HTTP response. It loads nothing of `ChatApp`.

`response.py` is the response. `connection.py` is its ASGI side: keepalives, the send timeout and
the disconnect. `ChatApp` sends its streams through a `Connection` too.
"""

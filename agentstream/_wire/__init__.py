"""What `useChat` sends and receives. No I/O.

Read `parts.py` for the stream, `request.py` for what a page posts, and `messages.py` for how a
message shows a call's status. `reducer/` builds a message from parts, as the client does.
"""

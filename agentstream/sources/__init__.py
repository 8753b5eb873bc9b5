"""The streams of providers and agent frameworks, as events. Import the module that you need.

`to_messages` turns a chat into the model's input, and `to_events` turns its output into events.
Where a module has `stream`, that does both, and also resumes a run after a pause. An option means
the same in each module that has it:

- `keep_system` passes the chat's system messages on. By default they are dropped.
- `allow_url(url)` says whether a file may be passed on by its `http` URL, which may then be
  fetched. By default none may.
- `subagents` shows a sub-agent's text and calls under the call that started it.
- `paused` is where a run waits for an answer. By default that is with the chat under `ChatApp`,
  and otherwise in this process.
"""

__all__: list[str] = []

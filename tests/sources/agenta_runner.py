"""A stand-in for Agenta's runner, which finds answers in a request by that runner's rules.

Its model is scripted: it makes the calls that the last question lists as JSON, and then reports.
Without a `sessionId` it remembers nothing, so it makes an unfinished call again under a new id.
"""

import json
from itertools import count

from starlette.responses import Response

BROWSER_TOOLS = {"pick": "mcp__agenta-tools__pick"}
GATED_TOOLS = {"Bash": "Terminal"}
"""Each tool's own name, and the one that the harness shows first."""


def blocks(messages, type):
    return [block for m in messages for block in m["content"] if block["type"] == type]


def verdict(result):
    approved = result["output"].get("approved") if isinstance(result["output"], dict) else None
    return approved if isinstance(approved, bool) else None


def grants(request):
    """Each answer as `(name, input, approved)`. The last call under an id supplies the input."""
    messages = request["messages"]
    inputs = {call["toolCallId"]: call["input"] for call in blocks(messages, "tool_call")}
    return [
        (result["toolName"], inputs[result["toolCallId"]], verdict(result))
        for result in blocks(messages, "tool_result")
        if verdict(result) is not None
    ]


def wants_a_rebuild(messages):
    """The runner asks Agenta's API for the rest of such a chat, which here it cannot have."""
    from_user = [message for message in messages if message["role"] == "user"]
    if messages[-1]["role"] == "user":
        return len(messages) == 1
    return not blocks(from_user, "text")


def call_ids(messages):
    return list(dict.fromkeys(call["toolCallId"] for call in blocks(messages, "tool_call")))


class AgentaRunner:
    """`ran` has the input of each gated call that it ran."""

    def __init__(self):
        self.requests, self.ran = [], []
        self.warm_resumes = 0
        self._numbers = count(1)
        self._parked = {}

    async def respond(self, http):
        self.requests.append(request := await http.json())
        if wants_a_rebuild(request["messages"]):
            events, result = [], {"ok": False, "error": "The record log cannot be read."}
        else:
            events, result = self._turn(request), {"ok": True}
        records = [{"kind": "event", "event": event} for event in events]
        records.append({"kind": "result", "result": result})
        return Response("".join(json.dumps(record) + "\n" for record in records))

    def _turn(self, request):
        messages = request["messages"]
        start = max(i for i, message in enumerate(messages) if message["role"] == "user")
        question, since = messages[start : start + 1], messages[start:]
        text = "".join(block["text"] for block in blocks(question, "text"))
        if images := blocks(question, "image"):
            yield say([[image["mimeType"], image["data"]] for image in images] + [text])
            return

        ids, cards = self._parked.pop(request.get("sessionId"), (None, []))
        answers = {r["toolCallId"]: r for r in blocks(messages[-1:], "tool_result")}
        if ids == call_ids(messages) and all(id in answers for id, _, _ in cards):
            self.warm_resumes += 1
            for id, token, input in cards:
                assert answers[id]["output"]["interactionToken"] == token
                yield used(token, id, approved=verdict(answers[id]))
                yield self._gated_result(id, input, verdict(answers[id]))
            yield say("Done.")
            return

        events = list(self._replay(json.loads(text), grants(request), since))
        yield from events
        asked = [event for event in events if event["type"] == "interaction_request"]
        if not asked:
            yield say("Done.")
        elif "sessionId" in request:
            ids = call_ids(messages) + [e["id"] for e in events if e["type"] == "tool_call"]
            calls = [(e["payload"], e["id"]) for e in asked]
            cards = [(p["toolCallId"], token, p["toolCall"]["rawInput"]) for p, token in calls]
            self._parked[request["sessionId"]] = ids, cards

    def _replay(self, wanted, answers, since):
        inputs = {call["toolCallId"]: call["input"] for call in blocks(since, "tool_call")}
        outputs = [
            (result["toolName"], inputs[result["toolCallId"]], result["output"])
            for result in blocks(since, "tool_result")
            if verdict(result) is None
        ]
        tokens = {
            inputs[result["toolCallId"]]["command"]: result["output"]["interactionToken"]
            for result in blocks(since, "tool_result")
            if verdict(result)
        }
        for name, input in wanted:
            given = [output for *call, output in outputs if call == [name, input]]
            if given:
                yield say(given[0])
                continue
            if (name, input, False) in answers:
                continue  # The runner tells its model to go on without a denied call.
            id = f"c{next(self._numbers)}"
            shown = (BROWSER_TOOLS | GATED_TOOLS).get(name, name)
            yield {"type": "tool_call", "id": id, "name": shown, "input": input}
            request = {"type": "interaction_request", "id": f"token-{id}"}
            if name in BROWSER_TOOLS:
                payload = {"toolCallId": id, "toolName": name, "input": input}
                yield request | {"kind": "client_tool", "payload": payload}
            elif name not in GATED_TOOLS:
                yield {"type": "tool_result", "id": id, "data": input}
            elif (name, input, True) in answers:
                answers.remove((name, input, True))
                yield used(tokens[input["command"]], id)
                yield self._gated_result(id, input, approved=True)
            else:
                call = {"title": shown, "resolvedName": name, "rawInput": input}
                payload = {"toolCallId": id, "toolCall": call}
                yield request | {"kind": "user_approval", "payload": payload}

    def _gated_result(self, id, input, approved):
        if not approved:
            return {"type": "tool_result", "id": id, "isError": True, "denied": True}
        self.ran.append(input)
        return {"type": "tool_result", "id": id, "output": "ran"}


def used(token, call_id, *, approved=True):
    payload = {"toolCallId": call_id, "approved": approved}
    return {"type": "interaction_response", "id": token, "payload": payload}


def say(value):
    return {"type": "message", "text": value if isinstance(value, str) else json.dumps(value)}

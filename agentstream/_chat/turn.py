"""The states of a chat's latest turn, and the moves between them.

A turn is open while it runs, or waits for the page. To run it a worker takes the chat's lease, and
renews that until it has saved the turn's end. Only a lease that has run out makes a turn lost. Even
then its holder may come back and go on, unless a reader has closed the turn or taken it over.

`MOVES` lists every move. Each is one write, which is refused if another came first, so two workers
can never both make a move from one state. Without a history nothing is kept of a lost turn, and
the chat is simply free again.
"""

from enum import Enum, auto

from .._base.errors import RequestError


class State(Enum):
    ENDED = auto()
    """Also a chat that has had no turn yet."""
    WAITING = auto()
    """For the answer to a card, or for a tool's output from the browser."""
    RUNNING = auto()
    STOPPING = auto()
    LOST = auto()
    ABANDONED = auto()
    """Lost, and asked to stop, so nobody may take it over."""


class Move(Enum):
    BEGIN = auto()
    """A question, a regenerate, a retry, or the answers to a pause."""
    DECIDE = auto()
    """One card is answered from Python, while others still wait."""
    SELECT = auto()
    """Another version becomes the conversation."""
    STOP = auto()
    FINISH = auto()
    PAUSE = auto()
    EXPIRE = auto()
    """The lease runs out, or its holder gives it up at shutdown."""
    TAKE_OVER = auto()
    CLOSE = auto()
    """Someone other than its holder ends the turn."""


ENDED, WAITING, RUNNING, STOPPING, LOST, ABANDONED = State
BEGIN, DECIDE, SELECT, STOP, FINISH, PAUSE, EXPIRE, TAKE_OVER, CLOSE = Move

MOVES: dict[State, dict[Move, State]] = {
    ENDED: {BEGIN: RUNNING, SELECT: ENDED},
    WAITING: {BEGIN: RUNNING, SELECT: ENDED, DECIDE: WAITING},
    RUNNING: {FINISH: ENDED, PAUSE: WAITING, STOP: STOPPING, EXPIRE: LOST},
    STOPPING: {FINISH: ENDED, PAUSE: WAITING, STOP: STOPPING, EXPIRE: ABANDONED},
    LOST: {FINISH: ENDED, PAUSE: WAITING, STOP: ABANDONED, CLOSE: ENDED, TAKE_OVER: RUNNING},
    ABANDONED: {FINISH: ENDED, PAUSE: WAITING, STOP: ABANDONED, CLOSE: ENDED},
}


class Busy(RequestError):
    def __init__(self) -> None:
        super().__init__("This chat is still answering. Wait for it, or stop it.", status_code=409)


def allows(state: State, move: Move) -> bool:
    return move in MOVES[state]


def check(state: State, move: Move) -> None:
    if not allows(state, move):
        raise Busy

"""Several workers on one history, in virtual time, with every fault that a deployment has.

`clock.py` is an event loop whose time jumps, and that can freeze or kill a worker's tasks.
`world.py` is the workers, their database and their store. The SQL is the real `SqlHistory`'s, on
SQLite. `people.py` plays one seed and checks what must hold. Tests of single faults use the same
world, so that none of them waits for a lease in real time.

    python -m tests.simulation 10000        # so many seeds
    python -m tests.simulation 1 4711       # one seed again
"""

import sys

from .people import play

count, first = (*map(int, sys.argv[1:]), 0)[:2]
for seed in range(first, first + count):
    play(seed)
print(f"{count} seeds hold, from {first} on.")

"""What every layer uses: errors, limits, logging, JSON, tasks, and decoders of byte streams.

Each file stands alone. `values.py` and `tasks.py` are the ones that the rest leans on most.
"""

"""What every layer uses: errors, limits, logging, JSON, tasks, and decoders of byte streams."""

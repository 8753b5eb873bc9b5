"""What `useChat` sends and receives. No I/O."""

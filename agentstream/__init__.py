"""Put any Python agent behind the Vercel AI SDK's `useChat`."""

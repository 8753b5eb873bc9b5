import type { AgentDataParts, AgentMetadata, Manifest } from "agentstream";
import type { DynamicToolUIPart, ToolUIPart, UIMessage } from "ai";
import type { useAgentChat } from "./useAgentChat";

/** What `preview` in editing.py returns. */
export type Preview = Manifest & { fullTexts: Record<string, { before: string; after: string }> };
export type Message = UIMessage<AgentMetadata, AgentDataParts<Preview>>;
export type Part = Message["parts"][number];
export type ToolPart = ToolUIPart | DynamicToolUIPart;
export type AgentChat = ReturnType<typeof useAgentChat<Message>>;

/** A message that was passed over is stored as it was shown, so only its place tells. */
export type Place = "passed" | "running" | "open";

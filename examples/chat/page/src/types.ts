import type { AgentMessage, Manifest } from "agentstream-client";
import type { AgentChat } from "agentstream-client/react";
import type { DynamicToolUIPart, ToolUIPart } from "ai";

/** What `preview` in editing.py returns. */
export type Preview = Manifest & { fullTexts: Record<string, { before: string; after: string }> };
export type Message = AgentMessage<Preview>;
export type Part = Message["parts"][number];
export type ToolPart = ToolUIPart | DynamicToolUIPart;
export type Chat = AgentChat<Message>;

/** A message that was passed over is stored as it was shown, so only its place tells. */
export type Place = "passed" | "running" | "open";

import type { AgentDataParts, AgentMetadata, Manifest } from "agentstream";
import type { UIMessage } from "ai";

export type Message = UIMessage<AgentMetadata, AgentDataParts<Manifest>>;
export type Config = { revisionId: string; fields: Record<string, string | string[]> };
export type SavedChat = { messages: Message[]; running: boolean; config: Config; model: string };

async function request(chatId: string, path: string, method: string) {
  const response = await fetch(`/api/chat/${encodeURIComponent(chatId)}${path}`, { method });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export async function loadChat(chatId: string): Promise<SavedChat> {
  return (await request(chatId, "", "GET")).json();
}

/** `useChat`'s own `stop` only hangs up, as a reload does, and the run would go on. */
export async function stopChat(chatId: string) {
  await request(chatId, "/stop", "POST");
}

import { useChat } from "@ai-sdk/react";
import { isToolUIPart, lastAssistantMessageIsCompleteWithApprovalResponses } from "ai";
import { useEffect, useState } from "react";
import { loadChat, type Message, type SavedChat, stopChat } from "./api";

/** `useChat`, with what a `ChatApp` adds to it: resuming, stopping and notices. */
export function useAgentChat(id: string, saved: SavedChat) {
  const [config, setConfig] = useState(saved.config);
  const [resuming, setResuming] = useState(saved.running);
  const [notice, setNotice] = useState("");
  const chat = useChat<Message>({
    id,
    messages: saved.messages,
    sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithApprovalResponses,
    // A notice is transient: it comes here, and never into a message.
    onData: (part) => part.type === "data-agent-notice" && setNotice(part.data.text),
    onFinish: () => setNotice(""),
  });
  const busy = resuming || chat.status === "submitted" || chat.status === "streaming";

  useEffect(() => {
    if (saved.running) chat.resumeStream().finally(() => setResuming(false));
  }, []);

  useEffect(() => {
    if (busy) return setNotice("");
    let current = true;
    loadChat(id).then(({ config, messages }) => {
      if (!current) return;
      setConfig(config);
      // A run that ended between the load and the resume was in neither.
      chat.setMessages((shown) => (shown.length < messages.length ? messages : shown));
    }, console.warn);
    return () => void (current = false);
  }, [busy]);

  function retry() {
    // `regenerate` drops the whole message, and with it the record of an approved call.
    const parts = chat.messages.at(-1)?.parts ?? [];
    const wasAnswered = parts.some((part) => isToolUIPart(part) && part.approval);
    return wasAnswered ? chat.sendMessage() : chat.regenerate();
  }

  return {
    messages: chat.messages,
    error: chat.error,
    config,
    notice,
    busy,
    send: (text: string) => chat.sendMessage({ text }),
    decide: chat.addToolApprovalResponse,
    retry,
    stop: () => stopChat(id).catch(() => setNotice("The server did not take the stop request.")),
  };
}

export type AgentChat = ReturnType<typeof useAgentChat>;

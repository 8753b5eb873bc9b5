import { useState } from "react";

export function Composer({ onSend }: { onSend?: (text: string) => void }) {
  const [text, setText] = useState("");

  function send() {
    if (!onSend || !text.trim()) return;
    onSend(text.trim());
    setText("");
  }

  return (
    <div className="composer">
      <textarea
        aria-label="Message"
        placeholder="Ask the agent"
        rows={1}
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          send();
        }}
      />
      <button className="primary" aria-disabled={!onSend} onClick={send}>
        Send
      </button>
    </div>
  );
}

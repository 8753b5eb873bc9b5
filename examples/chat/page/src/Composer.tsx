import { type Ref, useRef, useState } from "react";
import { Icon } from "./Icon";
import type { Chat } from "./types";

export function Composer({ chat, ref }: { chat: Chat; ref: Ref<HTMLTextAreaElement> }) {
  const picker = useRef<HTMLInputElement>(null);
  const [files, setFiles] = useState<File[]>([]);
  const text = chat.drafts.message?.text ?? "";
  const canSend = chat.phase === "idle";

  function send() {
    if (!canSend) return;
    chat.send({ text: text.trim(), files });
    setFiles([]);
  }

  return (
    <div className="composer">
      {files.length > 0 && (
        <div className="chips">
          {files.map((file, key) => (
            <button
              key={key}
              aria-label={`Remove ${file.name}`}
              onClick={() => setFiles(files.filter((other) => other !== file))}
            >
              {file.name} ×
            </button>
          ))}
        </div>
      )}
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          setFiles([...files, ...target.files!]);
          target.value = ""; // So that the same file can be picked again.
        }}
      />
      <button className="attach" aria-label="Attach files" onClick={() => picker.current!.click()}>
        <Icon name="add" />
      </button>
      <textarea
        ref={ref}
        id="message"
        aria-label="Message"
        placeholder="Ask the agent"
        rows={1}
        value={text}
        onChange={(event) => chat.setDraft("message", { text: event.target.value })}
        onKeyDown={(event) => {
          if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
          event.preventDefault();
          send();
        }}
      />
      <button className="primary" aria-disabled={!canSend} onClick={send}>
        Send
      </button>
    </div>
  );
}

import type { ChatSummary } from "agentstream-client";
import { useChatList } from "agentstream-client/react";
import { Icon } from "./Icon";

export function ChatList({ openId }: { openId: string }) {
  const list = useChatList({ limit: 20 });

  function rename({ id, title }: ChatSummary) {
    const name = prompt("Rename this chat", title)?.trim();
    if (name) list.rename(id, name);
  }

  async function remove({ id, title }: ChatSummary) {
    if (!confirm(`Delete “${title}” and its configuration?`)) return;
    if ((await list.remove(id)) && id === openId) location.replace("/");
  }

  return (
    <nav id="chats" popover="auto" aria-label="Chats">
      <a className="button" href="/">
        New chat
      </a>
      <a className="button" href="?inbox">
        Inbox
      </a>
      <small aria-live="polite">{list.error}</small>
      <ul>
        {list.chats.map((chat) => (
          <li key={chat.id}>
            <a
              href={`?chat=${encodeURIComponent(chat.id)}`}
              aria-current={chat.id === openId && "page"}
              title={chat.title}
            >
              {chat.title || "Untitled"}
            </a>
            <button aria-label="Rename" title="Rename" onClick={() => rename(chat)}>
              <Icon name="rename" />
            </button>
            <button aria-label="Delete" title="Delete" onClick={() => remove(chat)}>
              <Icon name="delete" />
            </button>
          </li>
        ))}
      </ul>
      {list.hasMore && <button onClick={list.loadMore}>Older chats</button>}
    </nav>
  );
}

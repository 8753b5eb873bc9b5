import { useState } from "react";
import { Icon } from "./Icon";
import { request } from "./useAgentChat";
import { useJson } from "./useJson";

type Listed = { id: string; title: string };
type Props = { openId: string; version: string };

export function ChatList(props: Props) {
  return (
    <nav id="chats" popover="auto" aria-label="Chats">
      <a className="button" href="/">
        New chat
      </a>
      <ul>
        <Page {...props} cursor="" />
      </ul>
    </nav>
  );
}

function Page({ cursor, openId, version }: Props & { cursor: string }) {
  const [changes, setChanges] = useState(0);
  const [showsNext, setShowsNext] = useState(false);
  const latest = `${version} ${changes}`;
  const { value, error } = useJson<{ chats: Listed[]; next: string | null }>(
    `/api/chat?cursor=${cursor}`,
    latest,
  );
  const onChange = () => setChanges((count) => count + 1);
  return (
    <>
      {error && <li className="remark">{error}</li>}
      {value?.chats.map((chat) => (
        <Row key={chat.id} {...chat} isOpen={chat.id === openId} onChange={onChange} />
      ))}
      {value?.next && showsNext && <Page cursor={value.next} openId={openId} version={latest} />}
      {value?.next && !showsNext && (
        <li>
          <button onClick={() => setShowsNext(true)}>Older chats</button>
        </li>
      )}
    </>
  );
}

function Row({ id, title, isOpen, onChange }: Listed & { isOpen: boolean; onChange: () => void }) {
  const [error, setError] = useState("");

  function change(init: RequestInit, then: () => void) {
    setError("");
    request(`/api/chat/${encodeURIComponent(id)}`, init).then(then, (e) => setError(e.message));
  }

  function rename() {
    const name = prompt("Rename this chat", title)?.trim();
    if (name) change({ method: "PATCH", body: JSON.stringify({ title: name }) }, onChange);
  }

  function remove() {
    if (!confirm(`Delete “${title}” and its configuration?`)) return;
    change({ method: "DELETE" }, isOpen ? () => location.replace("/") : onChange);
  }

  return (
    <li>
      <a href={`?chat=${encodeURIComponent(id)}`} aria-current={isOpen && "page"} title={title}>
        {title}
      </a>
      <button aria-label="Rename" title="Rename" onClick={rename}>
        <Icon name="rename" />
      </button>
      <button aria-label="Delete" title="Delete" onClick={remove}>
        <Icon name="delete" />
      </button>
      {error && <small role="alert">{error}</small>}
    </li>
  );
}

import { generateId } from "ai";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import "./style.css";

// The id lives in the address, so that a reload opens the same chat.
const id = new URLSearchParams(location.search).get("chat") || generateId();
history.replaceState(null, "", `?chat=${encodeURIComponent(id)}`);

createRoot(document.getElementById("root")!).render(<App id={id} />);

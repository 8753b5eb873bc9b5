/**
 * Keeps a page in step with the server's copy of one chat.
 *
 * One loop loads the chat, follows the answer if one runs, and otherwise waits for a change.
 * A request that changes the chat interrupts the loop, which then starts again however that
 * request ended. So the page never has to guess what happened.
 */
import type { UIMessage, UIMessageChunk } from "ai";
import { readAnswer } from "./answer.js";
import { HttpError, mayPass, type Server, statusOf } from "./server.js";
import type { Details } from "./types.js";

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 3000;
const MS_FOR_A_STOPPED_STREAM = 2000;
const SECONDS_FOR_A_STOP = 10;

export type Saved<M> = {
  title: string;
  /** If so, `messages` leaves the answer out, because a resume replays it whole. */
  running: boolean;
  messages: M[];
  details: Record<string, Details>;
};
export const NEW_CHAT: Saved<never> = { title: "", running: false, messages: [], details: {} };

type Listener<M> = {
  onLoad: (saved: Saved<M>) => void;
  onAnswer: (message: M) => void;
  onData: (part: UIMessageChunk) => void;
  onOutage: (error: unknown) => void;
};

const isHidden = () => globalThis.document?.visibilityState === "hidden";

export class Connection<M extends UIMessage> {
  private isOpen = false;
  private isSending = false;
  private exists = false;
  private current = new AbortController();
  /** How often each data part of the running turn has been passed on. A resume replays them all. */
  private readonly delivered = new Map<string, number>();

  constructor(
    private readonly server: Server,
    private readonly url: string,
    private readonly listener: Listener<M>,
  ) {}

  open() {
    if (this.isOpen) throw new Error("This ChatSession is open already.");
    const onVisibility = () => (isHidden() ? this.hangUp() : this.reload());
    globalThis.document?.addEventListener("visibilitychange", onVisibility);
    globalThis.addEventListener?.("online", this.reload);
    this.isOpen = true;
    this.reload();
    return () => {
      globalThis.document?.removeEventListener("visibilitychange", onVisibility);
      globalThis.removeEventListener?.("online", this.reload);
      this.isOpen = false;
      this.hangUp();
    };
  }

  reload = () => {
    if (this.isOpen && !this.isSending) void this.follow(this.takeOver());
  };

  /** Settles once the server has taken or refused the request. Its answer is read afterwards. */
  async change(request: (signal: AbortSignal) => Promise<Response>, continued?: M) {
    const signal = this.takeOver();
    let response: Response | undefined;
    this.isSending = true;
    try {
      response = await request(signal);
      this.exists = true;
      this.delivered.clear();
    } finally {
      this.isSending = false;
      void this.followAnswer(response, signal, continued);
    }
  }

  /** With the message's id, a Stop holds even if it overtakes its send, and spares a later turn. */
  async stop(messageId: string | undefined) {
    const stopped = this.current;
    const silenceTimeout = Math.min(SECONDS_FOR_A_STOP, this.server.silenceTimeout);
    try {
      const init = { method: "POST", json: { messageId }, silenceTimeout };
      await this.server.request(`${this.url}/stop`, init);
    } finally {
      // The stream should end now. One that has gone silent never would.
      void pause(MS_FOR_A_STOPPED_STREAM, stopped.signal).then(() => {
        if (stopped.signal.aborted) return;
        stopped.abort();
        this.reload();
      });
    }
  }

  /** The answer goes on without us. A request that is still on its way must arrive first. */
  private hangUp() {
    if (!this.isSending) this.current.abort();
  }

  private takeOver() {
    this.current.abort();
    this.current = new AbortController();
    return this.current.signal;
  }

  private async followAnswer(response: Response | undefined, signal: AbortSignal, continued?: M) {
    if (!this.isOpen || isHidden()) {
      this.hangUp();
    } else if (response) {
      // The loop tries again, and reports what still fails.
      await this.read(response, signal, continued).catch(() => {});
      if (signal.aborted) return;
    }
    this.reload();
  }

  private async follow(signal: AbortSignal) {
    let etag: string | null = null;
    let wasRunning = false;
    let pauses = 0;
    while (!signal.aborted) {
      const began = Date.now();
      const waitsOn: string | null = etag;
      etag = null;
      try {
        const loaded = await this.load(waitsOn, signal);
        if (signal.aborted) return;
        if (loaded.saved) this.listener.onLoad(loaded.saved);
        if (signal.aborted || isHidden()) return;
        const isRunning = loaded.saved?.running ?? false;
        if (isRunning !== wasRunning) pauses = 0;
        wasRunning = isRunning;
        if (isRunning) {
          await this.read(await this.server.request(`${this.url}/stream`, { signal }), signal);
        } else {
          this.delivered.clear();
          etag = loaded.etag;
          if (etag && !waitsOn) continue;
          // Nothing can be waited on if the chat is new, or if CORS hides the header.
          if (!etag) pauses = Infinity;
        }
      } catch (error) {
        if (signal.aborted) return;
        // A proxy may cut a waiting load. That is no outage unless a plain load fails too.
        if (!waitsOn) this.listener.onOutage(error);
        if (!waitsOn && (!mayPass(error) || isHidden())) return;
      }
      // Requests that keep ending at once, as behind a proxy that drops `Prefer`, slow down.
      if (Date.now() - began > LONGEST_PAUSE_MS) pauses = 0;
      await pause(backOff(pauses++), signal);
    }
  }

  /** With an `etag`, it waits for a change, and gives no `saved` if none comes. */
  private async load(
    etag: string | null,
    signal: AbortSignal,
  ): Promise<{ saved?: Saved<M>; etag: string | null }> {
    const { server } = this;
    const prefer = `wait=${server.secondsToWait}`;
    const headers = etag ? { "if-none-match": etag, prefer } : undefined;
    try {
      const response = await server.request(this.url, { headers, signal });
      if (response.status === 304) return { etag };
      const saved = await server.json<Saved<M>>(response);
      this.exists = true;
      return { saved, etag: response.headers.get("etag") };
    } catch (error) {
      if (statusOf(error) !== 404) throw error;
      if (this.exists) throw new HttpError("This chat has been deleted.", 404);
      return { saved: NEW_CHAT, etag: null };
    }
  }

  private async read(response: Response, signal: AbortSignal, continued?: M) {
    if (response.status === 204 || !response.body) return;
    const received = new Map<string, number>();
    await readAnswer(response.body, {
      continued,
      onMessage: (message) => signal.aborted || this.listener.onAnswer(message),
      onData: (part, messageId) => {
        const key = JSON.stringify([messageId, part]);
        const count = (received.get(key) ?? 0) + 1;
        received.set(key, count);
        if (signal.aborted || count <= (this.delivered.get(key) ?? 0)) return;
        this.delivered.set(key, count);
        this.listener.onData(part);
      },
    });
  }
}

/** Spread at random, so that a restarted server does not get all its pages back at once. */
const backOff = (pauses: number) =>
  Math.min(FIRST_PAUSE_MS * 2 ** pauses, LONGEST_PAUSE_MS) * (1 - Math.random() / 3);

function pause(milliseconds: number, signal: AbortSignal) {
  return new Promise<void>((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", end);
  });
}

/** Requests to a `ChatApp`. None of them can hang for ever. */
import type { Resolvable, ServerOptions } from "./types.js";

const SLOWEST_UPLOAD_BYTES_PER_SECOND = 10_000;
const LONGEST_WAIT_SECONDS = 25;

export class HttpError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export const statusOf = (error: unknown) => (error instanceof HttpError ? error.status : undefined);
export const textOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** After any other failure, the request may still have arrived. */
export function isRefusal(error: unknown) {
  return error instanceof HttpError && error.status < 500;
}

/** A 401 or a sign-in page may, since the person can sign in and `headers` can bring a new token. */
export function mayPass(error: unknown) {
  const status = statusOf(error) ?? 0;
  return status < 400 || status >= 500 || [401, 408, 429].includes(status);
}

export const resolve = async <T>(value: Resolvable<T>) =>
  typeof value === "function" ? (value as () => T | PromiseLike<T>)() : value;

type Init = {
  method?: string;
  json?: object;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  silenceTimeout?: number;
};

export class Server {
  readonly api: string;
  readonly silenceTimeout: number;

  constructor(private readonly options: ServerOptions) {
    this.api = (options.api ?? "/api/chat").replace(/\/+$/, "");
    this.silenceTimeout = options.silenceTimeout ?? 40;
    if (!(this.silenceTimeout > 0 && this.silenceTimeout <= 86_400)) {
      throw new RangeError("silenceTimeout must be a number of seconds, and at most a day.");
    }
  }

  /** A waiting load is silent too, so it must end well before it would count as lost. */
  get secondsToWait() {
    return Math.min(LONGEST_WAIT_SECONDS, Math.floor(this.silenceTimeout * 0.625));
  }

  urlOf(chatId: string) {
    return `${this.api}/${encodeURIComponent(chatId)}`;
  }

  /** Throws `HttpError` for any status but 2xx and 304, and for a change that `ChatApp` never saw. */
  async request(url: string, init: Init = {}): Promise<Response> {
    const { method, json, silenceTimeout = this.silenceTimeout } = init;
    const body = json && JSON.stringify(json);
    const watchdog = new Watchdog(init.signal);
    const headers = new Headers(
      await watchdog.limit(resolve(this.options.headers), silenceTimeout),
    );
    if (body) headers.set("content-type", "application/json");
    for (const [name, value] of Object.entries(init.headers ?? {})) headers.set(name, value);

    const send = this.options.fetch ?? fetch;
    const sent = send(url, { method, headers, body, signal: watchdog.signal }).catch((cause) => {
      throw new Error("The server cannot be reached.", { cause });
    });
    const secondsToUpload = (body?.length ?? 0) / SLOWEST_UPLOAD_BYTES_PER_SECOND;
    const begun = await watchdog.limit(sent, silenceTimeout + secondsToUpload);
    if (begun.status === 204 || begun.status === 304) return begun;

    const response = new Response(begun.body && watchdog.watch(begun.body, silenceTimeout), begun);
    const type = response.headers.get("content-type") ?? "";
    // `ChatApp` takes a change with 204 or a stream. Any other success is somebody else's reply.
    if (response.ok && method && !type.startsWith("text/event-stream")) {
      void response.body?.cancel();
      throw new HttpError("Another page answered. You may need to sign in again.", response.status);
    }
    if (response.ok) return response;
    // `ChatApp` refuses with a line of text. A proxy may send a whole page.
    const text = await response.text().catch(() => "");
    const isLine = text && type.startsWith("text/plain");
    throw new HttpError(isLine ? text : `The server answered ${response.status}.`, response.status);
  }

  /** A wrong `api` often leads to the site's own page, with status 200. */
  async json<T>(response: Response): Promise<T> {
    if (response.headers.get("content-type")?.includes("json")) return response.json();
    void response.body?.cancel();
    throw new Error(`There is no ChatApp with a history at ${this.api}.`);
  }
}

/** Ends one request when its caller does, or when one of its steps takes too long. */
class Watchdog {
  private readonly silence = new AbortController();
  readonly signal: AbortSignal;

  constructor(caller?: AbortSignal) {
    this.signal = caller ? AbortSignal.any([caller, this.silence.signal]) : this.silence.signal;
  }

  limit<T>(step: Promise<T>, seconds: number): Promise<T> {
    const { promise, resolve, reject } = deferred<T>();
    const giveUp = () => reject(new Error("The server has stopped answering."));
    const timer = setTimeout(() => this.silence.abort(), seconds * 1000);
    this.signal.addEventListener("abort", giveUp);
    if (this.signal.aborted) giveUp();
    step.then(resolve, reject);
    return promise.finally(() => {
      clearTimeout(timer);
      this.signal.removeEventListener("abort", giveUp);
    });
  }

  watch(body: ReadableStream<Uint8Array>, seconds: number) {
    const reader = body.getReader();
    return new ReadableStream<Uint8Array>({
      pull: async (controller) => {
        const { done, value } = await this.limit(reader.read(), seconds);
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => this.silence.abort(),
    });
  }
}

export function deferred<T>() {
  let resolve!: (value: T) => void;
  let reject!: (error: unknown) => void;
  const promise = new Promise<T>((...settle) => {
    [resolve, reject] = settle;
  });
  return { promise, resolve, reject };
}

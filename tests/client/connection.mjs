// One request and its response, recorded, and cut or held part-way if a test asks for that.

import { setImmediate as tick } from 'node:timers/promises';

export class Connection {
  held = false;
  #chunks = [];
  #broken = false;
  #socket = new AbortController();
  #released = () => {};

  /** `interruption` is null, or `{ kind: 'cut' | 'hold', bytes?, frames? }`. */
  constructor(interruption) {
    this.interruption = interruption;
  }

  async open(fetch, url, init) {
    this.request = { method: init.method, url, body: init.body ? JSON.parse(init.body) : null };
    init.signal?.addEventListener('abort', () => this.close());
    this.#broken = true;
    const response = await fetch(url, { ...init, signal: this.#socket.signal });
    this.#broken = !response.ok;
    this.status = response.status;
    this.headers = Object.fromEntries(response.headers);
    if (response.body === null) return response;

    const chunks = this.#read(response.body);
    const body = new ReadableStream({
      pull: async controller => {
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else controller.enqueue(value);
      },
      cancel: () => this.close(),
    });
    return new Response(body, response);
  }

  release() {
    this.held = false;
    this.#released();
  }

  close() {
    this.#socket.abort();
    this.release();
  }

  /** Whether the network or an `error` part caused this error, rather than a refused frame. */
  explains(error) {
    if (this.#broken) return true;
    return this.#received
      .toString()
      .split(/\r?\n|\r/)
      .some(line => {
        const part = line.startsWith('data:') ? parseOrNull(line.slice('data:'.length)) : null;
        return part?.type === 'error' && part.errorText === error.message;
      });
  }

  report() {
    const { status = null, headers = {} } = this;
    return { ...this.request, status, headers, response: this.#received.toString('base64') };
  }

  get #received() {
    return Buffer.concat(this.#chunks);
  }

  async *#read(body) {
    try {
      for await (const chunk of body) {
        const room = this.#room(chunk);
        if (room === null) {
          yield this.#record(chunk);
          continue;
        }
        yield this.#record(chunk.subarray(0, room));
        await this.#interrupt();
        yield this.#record(chunk.subarray(room));
      }
    } catch (error) {
      this.#broken = true;
      throw error;
    }
  }

  #record(chunk) {
    this.#chunks.push(chunk);
    return chunk;
  }

  /** How many bytes of `chunk` come before the interruption; null if it is not reached. */
  #room(chunk) {
    if (!this.interruption) return null;
    const before = this.#received;
    const all = Buffer.concat([before, chunk]);
    const end = this.interruption.bytes ?? endOfFrames(all, this.interruption.frames);
    return end <= all.length ? end - before.length : null;
  }

  async #interrupt() {
    const { kind } = this.interruption;
    this.interruption = null;
    await tick(); // A stream that fails drops what its reader has not yet taken.
    if (kind === 'cut') {
      this.close();
      throw new TypeError('network error'); // What a browser throws.
    }
    this.held = true;
    await new Promise(resolve => (this.#released = resolve));
    this.#socket.signal.throwIfAborted();
  }
}

/** The offset just past the first `count` data frames, not counting keepalive comments. */
function endOfFrames(bytes, count) {
  let end = 0;
  while (count > 0) {
    const blankLine = bytes.indexOf('\n\n', end);
    if (blankLine === -1) return Infinity;
    if (/^data:/m.test(bytes.toString('latin1', end, blankLine))) count--;
    end = blankLine + 2;
  }
  return end;
}

function parseOrNull(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

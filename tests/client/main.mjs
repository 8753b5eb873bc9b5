// The Node end of `tests.client`: one JSON object a line, each way.
//
// Python sends `{command, ...}` and gets `{result}` or `{failure}`. In between, Node may ask
// `{serve, body}`, for a chat whose server is a Python function, and gets `{served}`.

import { createInterface } from 'node:readline';
import { Tab } from './tab.mjs';

console.log = console.info = console.error; // Standard output carries the protocol.

const tabs = [];
const awaitingPython = [];
const write = message => process.stdout.write(`${JSON.stringify(message)}\n`);
const load = release => import(`ai-${release}`);

function respond(base64) {
  if (base64 === null) return new Response(null, { status: 204 });
  return new Response(Buffer.from(base64, 'base64'));
}

function askPython(tab, body = '') {
  write({ serve: tab, body });
  return new Promise(resolve => awaitingPython.push(resolve)).then(respond);
}

const commands = {
  async open({ release, ...options }) {
    const index = tabs.length;
    const viaPython = (_, init) => askPython(index, init.body);
    tabs.push(new Tab(await load(release), options.url ? fetch : viaPython, options));
    return { tab: index, id: tabs[index].chat.id };
  },

  async act({ tab: index, action, ...options }) {
    const tab = tabs[index];
    await tab.perform(action, options);
    return { ...tab.report(), requests: tab.connections.map(connection => connection.report()) };
  },

  async read({ release, streams }) {
    const sdk = await load(release);
    const reports = [];
    for (const { body, messages } of streams) {
      const tab = new Tab(sdk, async () => respond(body), { messages });
      await tab.send(messages.length > 0 ? {} : { text: 'Hi' });
      reports.push({ ...tab.report(), requests: [] });
    }
    return reports;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { command, served, ...options } = JSON.parse(line);
  if (command === undefined) {
    awaitingPython.shift()(served);
  } else {
    commands[command](options).then(
      result => write({ result }),
      error => write({ failure: error.stack ?? String(error) }),
    );
  }
}
process.exit();

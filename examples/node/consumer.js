// This durable consumer prints a line for each record of one stream. Stop it
// or kill it: the next run with the same name carries on where it left off.
import { parseArgs } from "node:util";
import { AckPolicy, jetstreamManager } from "@nats-io/jetstream";
import { connect, nanos } from "@nats-io/transport-node";

const { values: args } = parseArgs({
  options: {
    stream: { type: "string", default: "X" }, // or DISCOURSE
    name: { type: "string", default: "example-node" }, // one for each service
    filter: { type: "string", multiple: true }, // such as x.*.44196397.>
    "ack-wait-ms": { type: "string", default: "30000" },
  },
});

const nc = await connect({
  servers: process.env.NATS_URL ?? "127.0.0.1:4222",
  user: process.env.NATS_USER,
  pass: process.env.NATS_PASSWORD,
  token: process.env.NATS_TOKEN,
  maxReconnectAttempts: -1,
});
const jsm = await jetstreamManager(nc);
await jsm.consumers.add(args.stream, {
  durable_name: args.name,
  filter_subjects: args.filter,
  ack_policy: AckPolicy.Explicit,
  ack_wait: nanos(Number(args["ack-wait-ms"])),
  max_ack_pending: 1, // so that a redelivered record cannot come after a newer one
});
const consumer = await jsm.jetstream().consumers.get(args.stream, args.name);

for await (const msg of await consumer.consume()) {
  await handle(msg.json()); // if this throws, the record comes again
  msg.ack();
}

// handle is where a service does its work. It may see a record twice.
function handle({ type, id, data }) {
  const summary = data.reason ?? data.text ?? ""; // only notices have a reason
  const line = `${type} ${quote(id)} ${quote(summary)}\n`;
  return new Promise((done, fail) => process.stdout.write(line, (err) => (err ? fail(err) : done())));
}

// quote makes strangers' text safe for a terminal. JSON alone lets some control characters through.
function quote(text) {
  const escape = (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[\p{Cc}\p{Bidi_Control}]/gu, escape);
}

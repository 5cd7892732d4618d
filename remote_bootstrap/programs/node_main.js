// The process of one TypeScript program: get ready, wait for the code, run it, say how it went.
const fs = require("node:fs");
const Module = require("node:module");
const net = require("node:net");
const { setImmediate: nextTurn } = require("node:timers/promises");
const util = require("node:util");
const vm = require("node:vm");

const CONTROL = 7;
const DIRECT = 8; // read-only, from the helper: the start of the run, then results of tools that ran on this host
const MAX_DEPTH = 128;
const FILENAME = "<program>";
const SHOW_ALL = { depth: MAX_DEPTH, maxArrayLength: null, maxStringLength: null };
const { parse, stringify } = JSON; // bound now, since a program may patch them
const { writeSync } = fs;
const exit = process.reallyExit.bind(process);
const kill = process.kill.bind(process, process.pid, "SIGKILL");

// ---- Lossless JSON. JSON.stringify would drop `undefined`, turn NaN into null and round 2 ** 60.

class NotLossless extends Error {
  trail = []; // [container, key], innermost first
}

function encode(value, root) {
  try {
    return encodeValue(value, MAX_DEPTH);
  } catch (error) {
    if (!(error instanceof NotLossless)) throw error;
    const steps = [root];
    const seen = new Set();
    let reason = error.message;
    for (const [container, key] of error.trail.reverse()) {
      if (seen.size === seen.add(container).size) {
        reason = "contains itself, and JSON has no cycles";
        break;
      }
      steps.push(accessor(key));
    }
    if (steps.length > 16) steps.splice(8, steps.length - 12, "...");
    throw new NotLossless(`${steps.join("")} ${reason}`);
  }
}

function encodeValue(value, room) {
  if (typeof value === "string") return encodeText(value, "holds");
  if (value === null || typeof value === "boolean") return `${value}`;
  if (typeof value === "number") {
    if (!Number.isFinite(value))
      throw new NotLossless(`is ${value}, which JSON has no number for; use null or a string`);
    if (Object.is(value, -0)) return "-0.0";
    return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : `${value}`;
  }
  const isArray = Array.isArray(value);
  if (!isArray && (typeof value !== "object" || ![null, Object.prototype].includes(Object.getPrototypeOf(value)))) {
    const type = typeof value === "object" ? (value.constructor?.name ?? "object") : typeof value;
    const remedy = REMEDIES.get(type) ?? "convert it to a plain object, array, string or number";
    throw new NotLossless(`is of type ${type}, which is not JSON; ${remedy}`);
  }
  if (!room) throw new NotLossless(`is nested more than ${MAX_DEPTH} deep`);
  const parts = [];
  for (const key of isArray ? value.keys() : Object.keys(value)) {
    const label = isArray ? "" : `${encodeText(key, "has a key with")}:`;
    try {
      parts.push(label + encodeValue(value[key], room - 1));
    } catch (error) {
      if (error instanceof NotLossless) error.trail.push([value, key]);
      throw error;
    }
  }
  return isArray ? `[${parts.join(",")}]` : `{${parts.join(",")}}`;
}

const REMEDIES = new Map([
  ["undefined", "use null, or leave it out"],
  ["bigint", "use Number(...) or String(...)"],
  ["Promise", "await it first"],
  ["Date", "use .toISOString()"],
  ["Set", "use [...set]"],
  ["Map", "use Object.fromEntries(...)"],
  ["Buffer", "use .toString()"],
]);

function encodeText(text, verb) {
  if (!/[^ !#-[\]-~]/.test(text)) return `"${text}"`;
  const index = text.search(/\p{Surrogate}/u);
  if (index >= 0) throw new NotLossless(`${verb} a lone surrogate at index ${index}, which is not valid Unicode`);
  return stringify(text);
}

const accessor = (key) => (/^[A-Za-z_]\w*$/.test(key) ? `.${key}` : `[${stringify(key)}]`);
const printable = (text) => text.replace(/\p{Surrogate}/gu, (half) => `\\u${half.charCodeAt(0).toString(16)}`);

// ---- The control channel

let limits;
let lastId = 0;
let pendingBytes = 0;
let nextQueued = 0;
let queue = [];
const pending = new Map();
const pause = new Int32Array(new SharedArrayBuffer(4));

// Synchronous, so that a log is out before a busy loop or a kill can hold it back.
function send(...bodies) {
  const data = Buffer.allocUnsafe(bodies.reduce((size, body) => size + 4 + Buffer.byteLength(body), 0));
  let offset = 0;
  for (const body of bodies) {
    const size = data.write(body, offset + 4);
    offset = data.writeUInt32BE(size, offset) + size;
  }
  for (offset = 0; offset < data.length;) {
    try {
      offset += writeSync(CONTROL, data, offset);
    } catch (error) {
      if (error.code !== "EAGAIN") exit(1);
      Atomics.wait(pause, 0, 0, 0.2);
    }
  }
}

// The twin of `parse` in wire/records.py.
function parseRecord(body) {
  const end = body.indexOf(0);
  if (end < 0) return parse(body.toString());
  const message = parse(body.toString("utf8", 0, end));
  message.value.text = body.toString("utf8", end + 1);
  return message;
}

// The first record goes to the promise, and the rest are replies.
function listen(fd) {
  return new Promise((first) => {
    let handle = first;
    let chunks = [];
    let held = 0;
    let needed = 4;
    const callback = (size, buffer) => {
      chunks.push(Buffer.from(buffer.subarray(0, size)));
      if ((held += size) < needed) return;
      let data = chunks.length > 1 ? Buffer.concat(chunks) : chunks[0];
      while (data.length >= (needed = data.length < 4 ? 4 : 4 + data.readUInt32BE(0))) {
        handle(parseRecord(data.subarray(4, needed)));
        handle = settle;
        data = data.subarray(needed);
      }
      held = data.length;
      chunks = held ? [data] : [];
      sendQueued();
    };
    const onread = { buffer: Buffer.allocUnsafe(256 * 1024), callback };
    const socket = new net.Socket({ fd, readable: true, writable: false, onread });
    socket.on("close", () => exit(1)); // the helper has let go of this run
  });
}

function sendQueued() {
  const frames = [];
  while (nextQueued < queue.length && pending.size < limits.maxPendingCalls) {
    const call = queue[nextQueued];
    if (pendingBytes + call.size > limits.maxMessageBytes) break;
    queue[nextQueued++] = null;
    pendingBytes += call.size;
    pending.set(++lastId, call);
    frames.push(`{"type":"call","id":${lastId},${call.fields}}`);
  }
  if (nextQueued === queue.length) [queue, nextQueued] = [[], 0];
  if (frames.length) send(...frames);
}

// The twin of files/lines.py.
function addLines(value) {
  const lines = value.text.split(/\r?\n/);
  if (!lines.at(-1)) lines.pop();
  if (value.offset === 1 && value.text.startsWith("\ufeff")) lines[0] = lines[0].slice(1);
  value.lines = lines.map((text, index) => ({ number: value.offset + index, text }));
}

function settle(reply) {
  if (reply.op === "files.tools.read") addLines(reply.value);
  const call = pending.get(reply.id);
  pending.delete(reply.id);
  pendingBytes -= call.size;
  if (reply.ok) call.resolve(reply.value);
  else call.fail(reply.error?.message ?? reply.message);
}

function log(text) {
  if (Buffer.byteLength(text) > limits.maxOutputBytes) text = text.slice(0, limits.maxOutputBytes + 1);
  const body = stringify({ type: "log", text: printable(text) });
  if (Buffer.byteLength(body) > limits.maxMessageBytes) fail("output-limit", "");
  send(body);
}

function finish(fields) {
  send(`{"type":"done"${fields}}`);
  kill(); // Node's own exit would first spend milliseconds on winding up its threads
}

function fail(kind, message) {
  if (Buffer.byteLength(message) > limits.maxOutputBytes) [kind, message] = ["output-limit", ""]; // the client words it
  finish(`,"error":${stringify({ kind, message: printable(message) })}`);
}

// ---- Bindings

const unobserved = new Map(); // calls that nobody has awaited yet, with their names

// `await` calls `then` only on a promise of another class, and that is how a forgotten one is noticed.
const Reply = class Promise extends globalThis.Promise {
  static [Symbol.species] = globalThis.Promise;
  then(...handlers) {
    unobserved.delete(this);
    return super.then(...handlers);
  }
};

function bind({ global, names, errorClass }, globals) {
  let Failure = Error;
  if (errorClass) {
    Failure = globals[errorClass.name] = class extends Error {};
    Object.defineProperty(Failure, "name", { value: errorClass.name });
    Object.defineProperty(Failure.prototype, "name", { value: errorClass.name, writable: true, configurable: true });
  }
  const call = (name, ...args) => {
    const label = global + accessor(name);
    const reply = new Reply((resolve, reject) => {
      const site = new Failure(); // made now, while the program's line is on the stack
      const fail = (message) => {
        site.message = message;
        site.stack = site.stack.replace(/.*/, () => `${site.name}: ${message}`);
        if (errorClass) site[errorClass.memberNameProperty] = name;
        reject(site);
      };
      if (args.length > 1) throw new TypeError(`${label} takes one object, as in ${label}({ name: value })`);
      try {
        const json = encode(args[0] === undefined ? {} : args[0], "args");
        const fields = `"global":"${global}","name":${stringify(name)},"args":${json}`;
        const size = Buffer.byteLength(fields) + 48;
        if (size > limits.maxMessageBytes) {
          throw new NotLossless(
            `its arguments are over the limit of ${limits.maxMessageBytes} bytes; pass a file's path instead`,
          );
        }
        // All the calls of one turn go out in one write.
        if (queue.push({ fields, size, resolve, fail }) === 1) queueMicrotask(sendQueued);
      } catch (error) {
        if (!(error instanceof NotLossless)) throw error;
        fail(`${label} was not called: ${error.message}`);
      }
    });
    unobserved.set(reply, label);
    return reply;
  };
  globals[global] = Object.create(null);
  for (const name of names) globals[global][name] = call.bind(null, name);
}

// ---- From the program's text to a function

const OPEN = "(async function () {"; // on the program's first line, so that line numbers hold
const CLOSE = "\n})";
const TYPE_ARGUMENTS = /[^=]>\s*[(`]/; // f<T>(x) is valid JavaScript too, as two comparisons
const GAP = String.raw`(?:\s|//.*(?!.)|/\*(?:[^*]|\*(?!/))*\*/)*`;
const IMPORT = String.raw`import\s*(?:([\w$\s,{}*]+?)\s*from\s*)?("[^"\n]*"|'[^'\n]*');?`;

// Only the imports that a program starts with: further down, one could be the text of a template string.
function awaitImports(code) {
  return code.replace(new RegExp(`(${GAP})${IMPORT}`, "gy"), (statement, gap, clause = "", from) => {
    const lines = statement.slice(gap.length).replace(/[^\n]/g, "");
    if (/^type\s/.test(clause)) return gap + lines;
    const [, main, all, named] = /^([\w$]+)?[\s,]*(?:\*\s*as\s+([\w$]+)|\{([^]*)\})?/.exec(clause);
    const names = (named ?? "")
      .split(",")
      .map((name) => name.trim())
      .filter((name) => name && !/^type\s/.test(name));
    const pattern = [...(main ? [`default: ${main}`] : []), ...names.map((name) => name.replace(/\s+as\s+/, ": "))];
    const targets = [`{ ${pattern} }`, ...(all ? [all] : [])];
    return `${gap}const ${targets.map((target) => `${target} = await import(${from})`)};${lines}`;
  });
}

function stripTypes(code) {
  if (!Module.stripTypeScriptTypes || (parses(code) && !TYPE_ARGUMENTS.test(code))) return code;
  const { emitWarning } = process;
  process.emitWarning = () => {}; // it calls itself experimental
  try {
    return Module.stripTypeScriptTypes(OPEN + code + CLOSE).slice(OPEN.length, -CLOSE.length);
  } finally {
    process.emitWarning = emitWarning;
  }
}

function check(code) {
  new vm.Script(`"use strict";${OPEN}${code}${CLOSE}`, { filename: FILENAME });
}

function parses(code) {
  try {
    check(code);
    return true;
  } catch {
    return false;
  }
}

// Without a semicolon, a line that starts with a bracket or an operator goes on with the expression before it.
const continues = (before, last) => /^[([`+\-/]/.test(last) && parses(`${before} in x`);

// Node has no parser to offer, so look from the end for the first cut that leaves two parts which each compile.
function lastStatement(code) {
  const blank = new RegExp(`^(?:${GAP};)*${GAP}`);
  const margin = /^[ \t]*(?=\S)/m.exec(code)?.[0].length ?? 0;
  const cuts = [];
  for (const line of code.matchAll(new RegExp(`^[ \\t]{0,${margin}}\\S.*`, "gm"))) {
    for (const cut of line[0].matchAll(/^|(?<=[;}])/g)) cuts.push(line.index + cut.index);
  }
  let tried = code.length;
  for (const cut of cuts.slice(-400).reverse()) {
    const start = cut + blank.exec(code.slice(cut))[0].length;
    if (start === tried || start === code.length) continue;
    tried = start;
    const [before, last] = [code.slice(0, start), code.slice(start)];
    // The last test finds a cut inside a comment.
    if (parses(last) && parses(before) && !continues(before, last) && !parses(`${before} )`)) return [before, last];
  }
  return [code, ""];
}

function compile(source, cwd, globals, onLastExpression) {
  let code = stripTypes(awaitImports(source));
  check(code);
  const [before, last] = lastStatement(code);
  const defined = /^(?:async\s+)?function\s+(\w+)/.exec(last)?.[1];
  if (defined && code.split(new RegExp(`\\b${defined}\\b`)).length === 2) {
    log(`Note: the program defines ${defined}() but never calls it.`);
  } else if (last && !/^(?:\{|(?:return|class|function|async\s+function)\b)/.test(last) && parses(`return ${last}`)) {
    code = `${before};this(); return ${last}`;
  }
  // As a module in the working directory, so that import() and require() look for packages from there.
  const filename = `${cwd}/${FILENAME}`;
  const module = new Module(filename);
  const head = `"use strict";module.exports = (require) => ({ ${Object.keys(globals)} }) => ${OPEN}`;
  module._compile(head + code + CLOSE, filename);
  return module.exports(Module.createRequire(filename))(globals).bind(onLastExpression);
}

// ---- What the model reads about a failure

function describe(error, source, depth = 0) {
  if (!util.types.isNativeError(error)) return `Uncaught ${util.inspect(error)}`;
  const lines = source.split("\n");
  const text = [`${error.name}: ${error.message}`];
  // A syntax error starts with its place; other errors list theirs as frames.
  const places = /^(?:<program>|):(\d+)\n|^ +at (?:async )?(?:(\S+) \()?.*<program>:(\d+):\d+/gm;
  for (const [, start, name, number = start] of `${error.stack}`.matchAll(places)) {
    const within = name && !/<anonymous>|^Function\./.test(name) ? `, in ${name}` : "";
    text.push(`  at line ${number}${within}: ${lines[number - 1]?.trim() ?? ""}`);
  }
  if (error.cause !== undefined && depth < 10) text.push(`Caused by ${describe(error.cause, source, depth + 1)}`);
  return text.join("\n");
}

function correction(error, source, running) {
  const message = `${error?.message}`;
  if (!running && /\b(?:import|export)\b/.test(message)) {
    return "The program is the body of an async function: use `await import(...)`, and `return` in place of `export`.";
  }
  if (error?.code === "ERR_UNSUPPORTED_TYPESCRIPT_SYNTAX") {
    return "Types are erased, not compiled: use no enum, namespace or parameter property.";
  }
  if (!Module.stripTypeScriptTypes && (!running || (error instanceof ReferenceError && TYPE_ARGUMENTS.test(source)))) {
    return (
      `This host's Node ${process.versions.node} cannot strip types, which needs 22.13. If the program has types, ` +
      "write plain JavaScript, or have the user run `ptc-ssh provision node` or set `node` in the config."
    );
  }
  if (error instanceof TypeError && unobserved.size) {
    return `An \`await\` is probably missing before ${unobserved.values().next().value}(...).`;
  }
}

// ---- The run

function returned(value, isLastExpression) {
  const forgotten = [...new Set(unobserved.values())]
    .slice(0, 10)
    .map((label) => `${label}(...)`)
    .join(", ");
  const advice =
    `${forgotten} was never awaited, so the program ended without its result. ` +
    "Put `await` before the call, or await Promise.all(...).";
  if (forgotten && value === undefined) fail("exception", advice);
  let json;
  try {
    json = value === undefined ? undefined : encode(value, "value");
  } catch (error) {
    if (!(error instanceof NotLossless)) throw error;
    if (!isLastExpression) fail("invalid-output", `The program's result cannot be sent: ${error.message}`);
    // A last expression may be there for its effect, so it cannot fail the run. A timer or a process tells nothing.
    if (!value?.unref) log(util.inspect(value));
  }
  if (forgotten) log(`Note: ${advice}`);
  else if (pending.size || queue.length)
    log("Note: tool calls were still running when the program ended, and were cancelled.");
  else if (!json && process.getActiveResourcesInfo().some((kind) => /^(?:Timeout|FSReq|ProcessWrap)/.test(kind)))
    log("Note: timers, file operations or child processes were still pending, and were stopped. Await them first.");
  if (json && Buffer.byteLength(json) > limits.maxOutputBytes) fail("output-limit", "");
  finish(json ? `,"value":${json}` : "");
}

async function main() {
  process.execArgv = []; // or every Worker would start with this text
  for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking(true);
  send('{"type":"ready"}');

  // Loading the type stripper takes as long as starting Node, so do it now, unless a program is waiting already.
  const rehearsal = `const x${Module.stripTypeScriptTypes ? ": number[]" : ""} = [1]; x`;
  const idle = setImmediate(() => compile(rehearsal, "", {}, () => {})().then((value) => encode(value)));
  const [start, boot] = await Promise.all([listen(DIRECT), listen(CONTROL)]);
  clearImmediate(idle);
  limits = boot.data;
  const source = boot.data.code.replace(/\r\n?/g, "\n").replace(/^#!/, "//");
  const console = {};
  for (const level of ["log", "info", "warn", "error", "debug"]) {
    console[level] = (...values) => log(util.formatWithOptions(SHOW_ALL, ...values));
  }
  const globals = Object.assign(Object.create(null), { console });
  for (const namespace of boot.data.namespaces) bind(namespace, globals);

  let running = false;
  const thrown = (error) =>
    fail("exception", [describe(error, source), correction(error, source, running) ?? []].flat().join("\n"));
  process.on("uncaughtException", thrown).on("unhandledRejection", thrown);
  process.on("exit", (code) => code || returned(undefined, false));
  try {
    process.chdir(start.cwd);
    let isLastExpression = false;
    const program = compile(source, start.cwd, globals, () => (isLastExpression = true));
    running = true;
    const value = await program();
    // What it has just awaited counts as pending for one more turn, and a child process until its handle has closed.
    if (value === undefined) await nextTurn().then(nextTurn);
    returned(value, isLastExpression);
  } catch (error) {
    thrown(error);
  }
}

main();
